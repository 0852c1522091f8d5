"""Where each marker's negative and positive cells lie, whatever the cohort's composition.

A histogram cannot tell a rare positive population from the tail of the negative one. The medians
of small groups of similar cells, called nodes, can: a tail's cells scatter over many nodes.
"""

from typing import Self

import numpy as np
from pydantic import BaseModel

from cytovi_workflow.core.neighbours import k_means, nearest, rows_by_code
from cytovi_workflow.populations.arrays import Floats, row_medians

MOST_NODES, CELLS_PER_NODE, FEWEST_CELLS = 400, 25, 8
CLEAR = 0.4
"""The share of the panel's span by which a positive population stands above a negative one."""
STICKY = 0.6
"""A node that is bright in this share of all markers is aggregates, and says nothing of them."""


def _quantile(values: np.ndarray, weights: np.ndarray, share: float) -> float:
    return float(np.quantile(values, share, weights=weights, method="inverted_cdf"))


def _two_levels(medians: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """The medians on either side of Otsu's split."""
    order = np.argsort(medians)
    values, weights = medians[order], weights[order]
    below = np.cumsum(weights)[:-1]
    sums = np.cumsum(weights * (values - np.average(values, weights=weights)))[:-1]
    if not len(below):
        return values[0], values[0]
    at = 1 + np.argmax(sums**2 / (below * (weights.sum() - below)))
    return _quantile(values[:at], weights[:at], 0.5), _quantile(values[at:], weights[at:], 0.5)


class StainLevels(BaseModel):
    """Arrays hold one number per marker."""

    floor: Floats
    """Lower values are as negative as this. Compensation spreads them far, which means nothing."""
    centres: Floats
    medians: Floats
    """Nodes by markers."""
    negative: Floats
    positive: Floats
    brightest: Floats
    silent: list[bool]
    """No population is positive."""
    background: float
    """The level of a typical marker's negative cells."""
    span: float
    """How far above them a typical marker's brightest population lies."""

    @classmethod
    def fit(cls, values: np.ndarray) -> Self:
        lowest, middle, bright = np.quantile(
            values[:: 1 + len(values) // 50_000], [0.02, 0.5, 0.9], axis=0
        )
        floor = np.maximum(lowest, np.minimum(np.median(lowest), middle)).astype(np.float32)
        values = np.ascontiguousarray(np.maximum(values, floor))
        count = int(np.clip(len(values) // CELLS_PER_NODE, 1, MOST_NODES))
        # One seed, so that names do not depend on the analysis's.
        centres = k_means(values, count, 8, 0, points_per_centre=100)
        nodes = dict(rows_by_code(nearest(values, centres)))
        every = np.array([row_medians(values[rows].T) for rows in nodes.values()])
        cells = np.array(list(map(len, nodes.values())))
        sound = (cells >= FEWEST_CELLS) & ((every > bright).mean(axis=1) <= STICKY)
        sound |= not sound.any()
        # By the root of its size, a rare population counts, and a stray node does not decide.
        medians, weights = every[sound], np.sqrt(cells[sound])

        negative, positive = np.array([_two_levels(column, weights) for column in medians.T]).T
        rise, background = medians.max(axis=0) - negative, float(np.quantile(negative, 0.4))
        # In sorted cells most markers are flat, and only the brightest show what a stain can do.
        reach = 0.7 * np.quantile(medians.max(axis=0) - background, 0.9)
        span = float(max(np.quantile(rise, 0.6), reach)) or 1.0
        clear, brightest = CLEAR * span, medians.max(axis=0)
        everywhere = negative > background + clear
        silent = ~everywhere & (rise < clear)
        for marker in np.flatnonzero(~everywhere & ~silent):
            low, column = negative[marker], medians[:, marker]
            above = column >= min(column.max(), max((low + positive[marker]) / 2, low + clear))
            positive[marker] = _quantile(column[above], weights[above], 0.35)
            brightest[marker] = _quantile(column[above], weights[above], 0.95)
        positive = np.where(silent, negative + span, positive)
        return cls(
            floor=floor,
            centres=centres[list(nodes)],
            medians=every,
            negative=negative,
            positive=positive,
            brightest=np.maximum(brightest, negative + 1.2 * (positive - negative)),
            silent=list(map(bool, silent)),
            background=background,
            span=span,
        )

    @property
    def everywhere(self) -> np.ndarray:
        """Per marker, whether even its dimmest cells stand clear of the panel's background."""
        return self.negative > self.background + CLEAR * self.span

    def smoothed(self, values: np.ndarray) -> np.ndarray:
        """Each cell halfway to its node, which evens out a marker that one cell shows by chance."""
        smooth = self.medians.take(nearest(values, self.centres), axis=0)
        smooth += values
        return np.multiply(smooth, 0.5, out=smooth)
