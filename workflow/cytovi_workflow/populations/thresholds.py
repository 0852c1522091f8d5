"""Where to cut a marker between the cells that should lack it and those that should have it."""

from typing import NamedTuple, Self

import numpy as np
from scipy.ndimage import gaussian_filter1d

FEWEST_CELLS = 10
BINS = 40
"""Between the two groups' means."""
CLEAR_DIP = 1.5
"""In square roots of counts, whose noise is 0.5."""
REAL_VALLEY = 0.15


class Bounds(NamedTuple):
    """Where a threshold may lie, in rising order."""

    lowest: float
    safe: float
    """It goes below this only into a valley."""
    start: float
    highest: float

    @classmethod
    def at(cls, value: float) -> Self:
        return cls(value, value, value, value)

    @property
    def is_free(self) -> bool:
        return self.lowest < self.highest


def between(negative: np.ndarray, positive: np.ndarray, bounds: Bounds) -> float:
    """Midway between the groups, or in the density's valley as far as there is one."""
    if min(len(negative), len(positive)) < FEWEST_CELLS:
        return bounds.start
    left, right = float(negative.mean()), float(positive.mean())
    if right <= left:
        return bounds.start
    middle, reach = (left + right) / 2, right - left
    counts = sum(
        np.histogram(side, 2 * BINS, (middle - reach, middle + reach))[0]
        for side in (negative, positive)
    )
    root = np.sqrt(gaussian_filter1d(np.array(counts, float), 0.06 * BINS, mode="nearest"))
    root, places = root[BINS // 2 : -BINS // 2], left + reach * (np.arange(BINS) + 0.5) / BINS
    rim = np.minimum(np.maximum.accumulate(root), np.maximum.accumulate(root[::-1])[::-1])
    # Positive cells spread widely, and a few negative ones would draw the midpoint into them.
    middle -= max(0, middle - bounds.start) / 2
    dip = (rim - root) * (places > bounds.lowest) * (places < bounds.highest)
    if not dip.any():
        return float(np.clip(middle, bounds.safe, bounds.highest))
    # A shallow or noisy dip counts in part, so that no threshold jumps with a few cells.
    trust = dip.max() / rim[dip.argmax()] * min(1, dip.max() / CLEAR_DIP) ** 2
    found = middle + trust * (np.average(places, weights=dip**4) - middle)
    lowest = np.interp(trust, [0, REAL_VALLEY], [bounds.safe, bounds.lowest])
    return float(np.clip(found, lowest, bounds.highest))
