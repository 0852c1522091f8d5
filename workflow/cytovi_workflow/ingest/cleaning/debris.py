"""Debris in flow cytometry: what scatters far less light than the smallest stained cells.

Scatter alone cannot tell debris from lymphocytes among larger cells. The stains can: a cell type
is bright in some marker and of one size, while debris is dim, or spread over many sizes.
"""

import numpy as np

from cytovi_workflow.ingest.cleaning.signals import (
    cells_of,
    density,
    peaks,
    quantile,
    spread,
    thinned,
)

STEP, BANDWIDTH = 0.04, 0.1
"""Sizes are log2 of forward scatter."""
FLANK = 0.7
"""This far from its peak, a cell type has under half as many events."""
WIDEST_SIDE = 0.6
"""The spread of its log2 side scatter."""
FEWEST_CELLS = 15
SURE = 2
"""Standard errors by which a lesser peak must stand out."""
VALLEY = (np.log2(0.4), np.log2(0.7))
"""Where the bound may lie, from the smallest cells' peak."""
UNSTAINED_CELLS = np.log2(0.42)
"""Lymphocytes that a myeloid panel does not stain are about half a monocyte's size."""
ANOTHER_TYPE = 0.7
"""From this far above the cohort's smallest cells, a file's are of another type."""
GRANULAR = 2
"""Eosinophils can have little forward scatter, but this many times the small cells' side."""


def _log2(scatter: np.ndarray) -> np.ndarray:
    return np.log2(np.maximum(scatter, quantile(thinned(scatter), 0.99) / 1000))


class Scatter:
    """The log2 scatter of a file's events. Without side scatter, all events have the same."""

    def __init__(self, forward: np.ndarray, side: np.ndarray | None) -> None:
        self.sizes = _log2(forward)
        self.sides = np.zeros_like(forward) if side is None else _log2(side)
        self.sample = thinned(self.sizes)
        self.grid = quantile(self.sample, 0.99) + np.arange(-12, 2, STEP)
        self.cells = cells_of(self.sample, self.grid)
        # Events off either end of the scale pile up, which is no population.
        lowest, highest = self.grid[0] + 2.1, self.sample.max() - 0.05
        self.is_on_scale = (self.sample > lowest) & (self.sample < highest)

    def _is_cell_type(self, members: np.ndarray, heights: np.ndarray, peak: int) -> bool:
        offset = self.sample - self.grid[peak]
        is_near, is_larger = np.abs(offset) < 0.25, offset > FLANK
        count = np.count_nonzero(members & is_near)
        if count < FEWEST_CELLS or offset.max() < 0.4:
            return False
        # A cell type falls away on both sides, at least into a valley. A bump in the debris does
        # not, nor does the edge at which the instrument's threshold cuts the debris off.
        below = np.count_nonzero(members & (np.abs(offset + FLANK) < 0.25))
        above = heights[peak : peak + round(FLANK / STEP) + 1].min() / heights[peak] * count
        if heights[peak] == heights.max() and count > members.sum() / 4:
            stands_out = count > 2 * max(below, above / 1.5)
        else:
            stands_out = count - 2 * max(below, above) > SURE * np.sqrt(count)
        # The largest fragments are stained too, but far less often than the cells they come from.
        of_larger = np.count_nonzero(members & is_larger) / max(is_larger.sum(), 1)
        is_stained = count / is_near.sum() > 0.25 * of_larger
        if not (stands_out and is_stained):
            return False
        return bool(spread(thinned(self.sides)[members & is_near]) <= WIDEST_SIDE)

    def _heights(self, members: np.ndarray | slice) -> np.ndarray:
        return density(self.cells[members], len(self.grid), BANDWIDTH / STEP)

    def _smallest(self, groups: np.ndarray, above: float = -np.inf) -> float | None:
        """The least size at which one of some groups of thinned events forms a compact cloud."""
        groups = np.ascontiguousarray(groups) & self.is_on_scale
        heights = [self._heights(np.flatnonzero(members)) for members in groups]
        candidates = sorted(
            (peak, group)
            for group, own in enumerate(heights)
            for peak in peaks(own).tolist()
            if own[peak] >= 0.1 * own.max() and self.grid[peak] > above
        )
        found = (at for at, n in candidates if self._is_cell_type(groups[n], heights[n], at))
        return next((float(self.grid[peak]) for peak in found), None)

    def smallest_cells(self, stained: np.ndarray) -> float | None:
        """`stained` is the thinned events by markers."""
        if (found := self._smallest(stained.T)) is None:
            return None
        unstained = self._smallest(self.is_on_scale[None], found + UNSTAINED_CELLS)
        return found if unstained is None else min(found, unstained)

    def too_small(self, smallest: float) -> np.ndarray:
        """The events below the valley under the smallest cells."""
        between = (self.grid >= smallest + VALLEY[0]) & (self.grid <= smallest + VALLEY[1])
        heights = self._heights(slice(None))
        lowest = heights[between].min(initial=np.inf)
        is_low = heights[between] <= 1.6 * lowest + 0.002 * heights.max()
        small = self.sizes < self.grid[between][is_low].max(initial=-np.inf)
        if (cells := np.abs(self.sample - smallest) < 0.3).any():
            small &= self.sides <= np.log2(GRANULAR) + quantile(thinned(self.sides)[cells], 0.9)
        return small
