"""The default label-free abundance score: a log2 ratio of donors' shares of nearby cells."""

import numpy as np

from cytovi_workflow.analyses.differential.design import Design, basis
from cytovi_workflow.analyses.differential.neighbourhoods import Neighbourhoods

HALF_WEIGHT_EVENTS = 1000
"""A donor with this many events weighs half as much as a very deep one."""
PRIOR_CELLS = 1.0
MOST_FOLDS = 30


def unit_weights(events: np.ndarray) -> np.ndarray:
    return events / (events + HALF_WEIGHT_EVENTS)


def contrast_weights(
    design: Design, events: np.ndarray, used: np.ndarray | float = 1
) -> np.ndarray:
    """Per unit, its weight in the regression estimate of the effect.

    The positive and the negative weights each sum to one, and make two mixtures of donors that
    match in batch, pairs and covariates.
    """
    tested, nuisance = design.matrices(events)
    root = np.sqrt(used * unit_weights(design.total(events)))
    span = basis(root[:, None] * nuisance)
    target = root * tested[:, 0]
    weights = root * (target - span @ (span.T @ target))
    size = np.abs(weights).sum() / 2
    return weights / size if size > 1e-7 * np.abs(target).sum() else np.zeros_like(weights)


def region_scores(design: Design, counts: np.ndarray, used: np.ndarray | float = 1) -> np.ndarray:
    """One score per column of `counts` (samples by regions), from the `used` units."""
    weights = contrast_weights(design, counts.sum(axis=1), used)
    counts = design.total(counts)
    totals = np.maximum(counts.sum(axis=1), 1)
    shares = counts / totals[:, None]
    prior = PRIOR_CELLS * np.sum(weights**2 / totals) / 2 + 1e-12
    sides = np.maximum([weights, -weights], 0)
    means = sides @ shares + prior
    pooled = means.mean(axis=0)
    spread = sides.mean(axis=0) @ np.square(shares / pooled - 1)
    # The log of a mean of fewer donors is lower, which would count against the smaller group.
    logs = np.log2(means) + np.log2(1 + np.outer(np.square(sides).sum(axis=1), spread)) / 2
    return logs[0] - logs[1]


def cell_scores(design: Design, regions: Neighbourhoods, sample: np.ndarray) -> np.ndarray:
    """One score per cell, whose row in the sheet is `sample`.

    A cell is scored without its own donor, who would otherwise make it look like its own group.
    """
    donor = np.unique(design.donor, return_inverse=True)[1]
    # Dealt out by group, so that no fold holds a whole group.
    order = np.lexsort((donor, design.tested[:, 0]))
    rank = {name: index for index, name in enumerate(dict.fromkeys(donor[order]))}
    fold = np.array([rank[name] % MOST_FOLDS for name in donor])
    folds = fold.max() + 1
    scores = np.array(
        [
            region_scores(design, regions.counts, fold[design.first_files] != left_out)
            for left_out in range(folds + 1)
        ],
        np.float32,
    )
    fold_of_sample = np.full(len(regions.counts), folds)
    fold_of_sample[design.rows] = fold
    return scores[fold_of_sample[sample][:, None], regions.of_cell].mean(axis=1)
