"""The default label-free abundance score: a log2 ratio of donors' shares of nearby cells."""

from collections.abc import Callable

import numpy as np

from cytovi_workflow.analyses.differential.layout import Projection, standardised
from cytovi_workflow.analyses.differential.neighbourhoods import Neighbourhoods
from cytovi_workflow.analyses.differential.units import Design

HALF_WEIGHT_EVENTS = 1000
"""A donor with this many events weighs half as much as a very deep one."""
PRIOR_CELLS = 1.0
MOST_FOLDS = 30


def unit_weights(events: np.ndarray) -> np.ndarray:
    return events / (events + HALF_WEIGHT_EVENTS)


class Shares:
    """Each unit's shares of some regions, which a shuffle of the design does not change."""

    def __init__(self, design: Design, counts: np.ndarray) -> None:
        """`counts` is samples by regions."""
        self.layout = design.layout(counts.sum(axis=1))
        counts = design.total(counts)
        self.events = counts.sum(axis=1)
        self.shares = counts / np.maximum(self.events, 1)[:, None]
        self.squares = np.square(self.shares)
        self.projection = Projection(self.layout, unit_weights(self.events)[None])

    def scores(self, design: Design, used: np.ndarray | None = None) -> np.ndarray:
        """One score per region, from the `used` units.

        The units' weights in the regression estimate of the effect make two mixtures of donors,
        a positive and a negative one, that match in batch, pairs and covariates.
        """
        projection = self.projection
        if used is not None:
            projection = Projection(self.layout, (used * unit_weights(self.events))[None])
        weights = (projection.root * projection.residuals(standardised(design.tested))).ravel()
        if (size := np.abs(weights).sum() / 2) < 1e-6:
            return np.zeros(self.shares.shape[1])
        sides = np.maximum([weights, -weights], 0) / size
        prior = PRIOR_CELLS * np.sum((weights / size) ** 2 / np.maximum(self.events, 1)) / 2 + 1e-12
        means = sides @ self.shares + prior
        pooled = means.mean(axis=0)
        spread = np.maximum(
            sides.mean(axis=0) @ self.squares / pooled**2 - 1 + 2 * prior / pooled, 0
        )
        # The log of a mean of fewer donors is lower, which would count against the smaller group.
        logs = np.log2(means) + np.log2(1 + np.outer(np.square(sides).sum(axis=1), spread)) / 2
        return logs[0] - logs[1]


def region_scorer(counts: np.ndarray) -> Callable[[Design], np.ndarray]:
    """Scores the columns of `counts` for a comparison's contrasts, and for shuffles of them."""
    shares: dict[str, Shares] = {}

    def scores(design: Design) -> np.ndarray:
        if design.name not in shares:
            shares[design.name] = Shares(design, counts)
        return shares[design.name].scores(design)

    return scores


def cell_scores(design: Design, regions: Neighbourhoods, sample: np.ndarray) -> np.ndarray:
    """One score per cell, whose row in the sheet is `sample`.

    A cell is scored without its own donor, who would otherwise make it look like its own group.
    """
    # Dealt out by group, so that no fold holds a whole group.
    order = np.lexsort((design.block, design.tested[:, 0], design.group))
    rank = {name: index for index, name in enumerate(dict.fromkeys(design.donor[order]))}
    fold = np.array([rank[name] % MOST_FOLDS for name in design.donor])
    folds, shares = fold.max() + 1, Shares(design, regions.counts)
    scores = np.array(
        [shares.scores(design, fold != left_out) for left_out in range(folds + 1)], np.float32
    )
    fold_of_sample = np.full(len(regions.counts), folds)
    fold_of_sample[design.rows] = fold[design.unit]
    return scores[fold_of_sample[sample][:, None], regions.of_cell].mean(axis=1)
