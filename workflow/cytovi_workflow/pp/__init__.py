"""Preprocessing: from raw channel values to what the model is given."""

from cytovi_workflow.pp._prepare import prepare, subsample

__all__ = [
    "prepare",
    "subsample",
]
