"""Tools: each computes one analysis, and adds it to the AnnData or returns its tables."""

from cytovi_workflow.tl._integrate import Model, integrate

__all__ = [
    "Model",
    "integrate",
]
