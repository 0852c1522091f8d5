"""Over-correction: what happens to a cell type that one batch lacks."""

import numpy as np

from cytovi_workflow.benchmark.inputs import even_draw
from cytovi_workflow.benchmark.scores import ilisi
from cytovi_workflow.core.neighbours import NeighbourIndex

NEIGHBOURS = 30
MIXING_CELLS = 5000


def leak(embedding: np.ndarray, in_type: np.ndarray, in_batch: np.ndarray) -> float:
    """How many of the type's neighbours come from the batch that lacks it, against chance.

    All such neighbours are of another type. 0 is no leak; 1 is the batch's share of all cells.
    """
    _, around = NeighbourIndex(embedding, exact=True).search(embedding[in_type], NEIGHBOURS + 1)
    return float(in_batch[around[:, 1:]].mean() / in_batch.mean())


def removal_scores(
    embedding: np.ndarray,
    uncorrected: np.ndarray,
    batch: np.ndarray,
    in_type: np.ndarray,
    in_batch: np.ndarray,
) -> dict[str, float]:
    """The leak, and the paper's score: the gain in iLISI on shared types less that in log leak."""
    rows = np.flatnonzero(~in_type)[even_draw(batch[~in_type], MIXING_CELLS, seed=0)]
    mixed, mixed_before = (ilisi(points[rows], batch[rows]) for points in (embedding, uncorrected))
    leaked, leaked_before = (leak(points, in_type, in_batch) for points in (embedding, uncorrected))
    # What one stray neighbour adds, which keeps the logarithm finite.
    one = 1 / (NEIGHBOURS * in_type.sum() * in_batch.mean())
    log_change = float(np.log((leaked + one) / (leaked_before + one)))
    return {
        "leak": leaked,
        "ilisi_shared": mixed,
        "ilisi_change": mixed - mixed_before,
        "log_leak_change": log_change,
        "score": mixed - mixed_before - log_change,
    }
