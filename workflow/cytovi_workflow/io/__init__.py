"""Reading cytometry files, cohorts and finished runs into AnnData."""

from cytovi_workflow.io._cohort import read_cohort
from cytovi_workflow.io._fcs import read_fcs
from cytovi_workflow.io._reference import write_reference
from cytovi_workflow.io._results import read_results
from cytovi_workflow.io._simulate import simulate_cells, simulate_files

__all__ = [
    "read_cohort",
    "read_fcs",
    "read_results",
    "simulate_cells",
    "simulate_files",
    "write_reference",
]
