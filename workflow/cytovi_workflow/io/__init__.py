"""Reading cytometry files, cohorts and finished runs into AnnData."""

from cytovi_workflow.io._fcs import read_fcs

__all__ = ["read_fcs"]
