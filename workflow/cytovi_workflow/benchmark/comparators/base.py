"""What every integration method takes and gives."""

from dataclasses import dataclass, field

import numpy as np
from anndata import AnnData

from cytovi_workflow.benchmark.inputs import shared_values, z_scores
from cytovi_workflow.config.model import Recipe, Scaling

COVARIATE = "protected_covariate"


@dataclass(frozen=True)
class Options:
    seed: int = 0
    threads: int = 1
    scaling: Scaling | None = None
    """Replaces the input that the method's authors recommend."""
    recipe: Recipe = field(default_factory=Recipe)
    cycombine_ranks: bool = False


@dataclass(frozen=True)
class Integrated:
    embedding: np.ndarray
    """Cells by dimensions; NaN in the rows of cells that the method left out."""
    before: np.ndarray | None = None
    """The shared markers as the method got them, if it corrects marker values."""
    after: np.ndarray | None = None
    """The same, corrected."""


def peer_input(cells: AnnData, options: Options, *, standardised: bool = False) -> np.ndarray:
    values = shared_values(cells)
    return z_scores(values) if standardised else values
