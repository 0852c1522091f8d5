"""One step of gating: the cells of a parent population, shared out among its child types."""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
from pydantic import BaseModel

from cytovi_workflow.populations.arrays import Floats, Integers
from cytovi_workflow.populations.definitions import LONG_DEFINITION, CellType, Level
from cytovi_workflow.populations.stain_levels import StainLevels
from cytovi_workflow.populations.thresholds import FEWEST_CELLS, Bounds, between

Cut = tuple[str, Level]
ROUNDS = 4
TAIL = 0.35
"""Among all cells, the negative ones' tail can outnumber a rare lineage for this many spans."""
MOST_FITTED = 60_000
SOFTNESS, SHARP = {"dim": 0.024, "positive": 0.08, "high": 0.08}, 1e-4
"""The width of a threshold, as a share of the way from negative to positive. A user's is sharp."""
# All that follow are log probabilities.
FITS, MISSED = -2.0, -6.0
PER_MARKER = 0.1
"""Of two definitions that fit, the more detailed wins."""
RESEMBLANCE, LEAST_ALIKE, UNSEEN = 0.2, -30.0, -3.0


def _bounds(levels: StainLevels, column: int, level: Level, is_top: bool) -> Bounds:
    low, high = levels.negative[column], levels.positive[column]
    if level == "dim":
        # Clear of the background's tail; lower as the dimmest cells rise out of it, being dim.
        risen = max(0, low - levels.background) / levels.span
        return Bounds.at(min(low, levels.background) + max(0.1, 0.25 - risen) * levels.span)
    if level == "high":
        lowest, start, highest = low + np.array([0.65, 0.75, 1]) * (levels.brightest[column] - low)
        return Bounds(lowest, lowest, start, highest)
    lowest, start, highest = low + np.array([0.25, 0.45, 0.75]) * (high - low)
    safe = min(max(lowest, low + TAIL * levels.span), high) if is_top else lowest
    return Bounds(lowest, safe, max(start, safe), max(highest, safe))


class Gate(BaseModel):
    parent: str
    types: list[str]
    cuts: list[Cut]
    columns: Integers
    thresholds: Floats
    softness: Floats
    """These three are per cut."""
    signs: Floats
    """Cuts by rows of the definitions: 1 for above, -1 for below, 0 for either."""
    type_of_row: Integers
    resemblance: Floats | None = None
    """A linear discriminant of the rows: markers and an intercept, by rows; 0 for rare rows."""

    @classmethod
    def fit(
        cls,
        children: Sequence[CellType],
        markers: list[str],
        gated: np.ndarray,
        levels: StainLevels,
        given: Mapping[Cut, float],
    ) -> Self:
        rows = [(number, row) for number, child in enumerate(children) for row in child.rows]
        cuts = list(dict.fromkeys(term[:2] for _, row in rows for term in row))
        signs = np.zeros((len(cuts), len(rows)))
        for at, (_, row) in enumerate(rows):
            for term in row:
                signs[cuts.index(term[:2]), at] = 1 if term.above else -1
        columns, parent = [markers.index(marker) for marker, _ in cuts], children[0].parent
        bounds = [
            Bounds.at(given[cut]) if cut in given else _bounds(levels, column, cut[1], not parent)
            for cut, column in zip(cuts, columns, strict=True)
        ]
        widths = np.maximum(levels.positive - levels.negative, 0.8 * levels.span)
        gate = cls(
            parent=parent,
            types=[child.name for child in children],
            cuts=cuts,
            columns=np.array(columns),
            thresholds=np.array([own.start for own in bounds]),
            softness=widths[columns]
            * [SHARP if cut in given else SOFTNESS[cut[1]] for cut in cuts],
            signs=signs,
            type_of_row=np.array([number for number, _ in rows]),
        )
        gated = gated[:: 1 + len(gated) // MOST_FITTED]
        gate._settle_positive_everywhere(gated, levels, bounds)
        gate._refit_thresholds(gated, bounds)
        return gate

    def _fits(self, gated: np.ndarray) -> np.ndarray:
        """Rows by cells: the log probability that a cell is on the right side of every cut.

        With cells along the last axis, every operation runs on long vectors.
        """
        distance = np.ascontiguousarray(gated.take(self.columns, axis=1).T)
        distance -= self.thresholds[:, None]
        distance /= self.softness[:, None]
        # Further out, the exponential would leave the numbers that a processor is fast on.
        distance.clip(-30, 30, out=distance)
        below = -np.log1p(np.exp(distance))
        sides = np.concatenate([below + distance, below]).clip(MISSED, 0)
        return np.maximum(np.concatenate([self.signs, -self.signs]), 0).T @ sides

    @property
    def _lengths(self) -> np.ndarray:
        return np.abs(self.signs).sum(axis=0)[:, None]

    def _best_rows(self, gated: np.ndarray, least: float) -> np.ndarray:
        """Each cell's best row, or -1 where that fits worse than `least`."""
        fits = self._fits(gated)
        best = (fits + PER_MARKER * self._lengths).argmax(axis=0)
        return np.where(fits[best, np.arange(len(best))] > least, best, -1)

    def _settle_positive_everywhere(
        self, gated: np.ndarray, levels: StainLevels, bounds: list[Bounds]
    ) -> None:
        """All cells have such a marker, as CD3 in sorted T cells, unless its background is high.

        The reading under which more cells fit a definition is taken.
        """
        for at, (column, (_, level)) in enumerate(zip(self.columns, self.cuts, strict=True)):
            is_free = level == "positive" and bounds[at].is_free
            if is_free and levels.everywhere[column] and len(gated):
                low, high = levels.negative[column], levels.positive[column]
                before = (self._best_rows(gated, FITS) >= 0).mean()
                self.thresholds[at] = (levels.background + (low + high) / 2) / 2
                gain = (self._best_rows(gated, FITS) >= 0).mean() - before
                if gain > (-0.05 if high - low < 0.3 * levels.span else 0.05):
                    bounds[at] = Bounds.at(self.thresholds[at])
                self.thresholds[at] = bounds[at].start

    def _refit_thresholds(self, gated: np.ndarray, bounds: list[Bounds]) -> None:
        """Each cut moves between the cells now called above it and those now called below."""
        for _ in range(ROUNDS):
            best = self._best_rows(gated, FITS)
            for at in np.flatnonzero([own.is_free for own in bounds]):
                side, column = self.signs[at, best] * (best >= 0), gated[:, self.columns[at]]
                self.thresholds[at] = between(column[side < 0], column[side > 0], bounds[at])

    def fit_resemblance(
        self, values: np.ndarray, gated: np.ndarray, columns: np.ndarray, span: float
    ) -> None:
        """Near a threshold, a cell goes to the type that it resembles in these columns."""
        best = self._best_rows(gated, FITS)
        common = np.flatnonzero(np.bincount(best[best >= 0]) >= FEWEST_CELLS)
        if len(common) < 2:
            return
        groups = [values[best == row][:, columns].astype(float) for row in common]
        means = np.array([group.mean(axis=0) for group in groups])
        centred = np.concatenate([group - mean for group, mean in zip(groups, means, strict=True)])
        spread = centred.T @ centred / len(centred) + np.eye(means.shape[1]) * (0.03 * span) ** 2
        slopes = np.linalg.solve(spread, means.T)
        weights = np.zeros((values.shape[1] + 1, self.signs.shape[1]), np.float32)
        weights[np.ix_([*columns, -1], common)] = np.vstack(
            [slopes, -(means.T * slopes).sum(axis=0) / 2]
        )
        self.resemblance = weights

    def _alike(self, values: np.ndarray) -> np.ndarray | float:
        if self.resemblance is None:
            return 0.0
        seen = self.resemblance.any(axis=0)
        alike = self.resemblance[:-1].T @ values.T
        alike += np.where(seen, self.resemblance[-1], -np.inf)[:, None]
        alike -= alike.max(axis=0)
        alike[~seen] = UNSEEN
        return RESEMBLANCE * np.maximum(alike, LEAST_ALIKE)

    def call(self, values: np.ndarray, gated: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's place in `types`, or -1 where none fits; and the confidence in a type.

        That is the probability of meeting the definition, or less where another fits as well.
        `gated` are the values that the thresholds apply to: `values`, or those smoothed.
        """
        fits = self._fits(gated)
        # A cell may miss one marker of a long definition, with next to no confidence.
        fitting = fits > np.where(self._lengths >= LONG_DEFINITION, np.float32(MISSED - 1.5), FITS)
        scores = fits + PER_MARKER * self._lengths + self._alike(values)
        scores -= scores.max(axis=0)
        found = self.type_of_row[np.where(fitting, scores, -np.inf).argmax(axis=0)]
        same, odds = self.type_of_row[:, None] == found, np.exp(np.maximum(scores, -60))
        confidence = np.minimum(
            (np.exp(np.maximum(fits, -60)) * same).sum(axis=0),
            (odds * same).sum(axis=0) / odds.sum(axis=0),
        )
        return np.where(fitting.any(axis=0), found, -1), confidence
