"""Tools: each computes one analysis, and adds it to the AnnData or returns its tables."""

from cytovi_workflow.tl._abundance import abundance_scores
from cytovi_workflow.tl._clinical import clinical
from cytovi_workflow.tl._compare import Result, compare
from cytovi_workflow.tl._expression import expression
from cytovi_workflow.tl._integrate import Model, integrate
from cytovi_workflow.tl._mapping import map_reference
from cytovi_workflow.tl._populations import annotate, populations
from cytovi_workflow.tl._rna import impute_rna
from cytovi_workflow.tl._trajectory import trajectory

__all__ = [
    "Model",
    "Result",
    "abundance_scores",
    "annotate",
    "clinical",
    "compare",
    "expression",
    "impute_rna",
    "integrate",
    "map_reference",
    "populations",
    "trajectory",
]
