"""Tools: each computes one analysis, and adds it to the AnnData or returns its tables."""

from cytovi_workflow.tl._clinical import clinical
from cytovi_workflow.tl._integrate import Model, integrate
from cytovi_workflow.tl._trajectory import trajectory

__all__ = [
    "Model",
    "clinical",
    "integrate",
    "trajectory",
]
