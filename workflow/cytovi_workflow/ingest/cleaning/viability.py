"""Dead cells, by a dye that live cells keep out."""

from collections.abc import Sequence

import numpy as np

from cytovi_workflow.ingest.cleaning.signals import (
    cells_of,
    density,
    median,
    peaks,
    quantile,
    ranks,
    spread,
    thinned,
)

STEP, BANDWIDTH = 0.05, 0.2
"""The signal is in arcsinh units."""
DEAD_GAP = 2.2
"""Live cells that take up some dye, or are autofluorescent, stay closer than this to the rest."""
FAINT_GAP = 1.4
"""For a weak dye, where the size of the cells this far up shows that they are dead."""
WITHOUT_VALLEY = 3.8
"""Where live cells trail off with no peak of dead ones, only those this far out go."""
CLEAR_VALLEY, ANY_VALLEY = 0.6, 1.0
"""A valley's height over that of the dead cells' peak."""
FEWEST_LIVE = 0.02
MOST_BACKGROUND = 5
"""The most that a large cell's own background exceeds a small one's."""


def live_and_bound(
    signal: np.ndarray,
    gap: float = DEAD_GAP,
    depth: float = CLEAR_VALLEY,
    least_share: float = FEWEST_LIVE,
) -> tuple[float, float]:
    """The lowest peak; and the valley below the dead cells, or else a bound far above that peak."""
    sample = thinned(signal)
    low, high = quantile(sample, [0.001, 0.9999])
    grid = np.arange(low - 1, min(high, low + 30) + 1, STEP)
    heights = density(cells_of(sample, grid), len(grid), BANDWIDTH / STEP)
    found = peaks(heights)
    # The share of events within about a unit of each point.
    shares = heights / STEP / len(sample)
    large = found[shares[found] >= min(least_share, shares[found].max())]
    # Over-compensated events make peaks below zero.
    first = next((peak for peak in large if grid[peak] > -0.5), large[-1])
    nearby = found[(found >= first) & (grid[found] < grid[first] + gap / 2)]
    live = nearby[heights[nearby].argmax()]
    bright = found[grid[found] > grid[live] + gap]
    if len(bright):
        dead = bright[heights[bright].argmax()]
        dim = found[(found >= live) & (grid[found] <= grid[live] + gap)]
        start = dim[(heights[dim] > 0.1 * heights[dead]) | (dim == live)].max()
        valley = start + np.flatnonzero(heights[start:dead] == heights[start:dead].min())
        # A bump in a thin tail is chance.
        noise = np.sqrt(heights[dead] * STEP / (3.5 * BANDWIDTH))
        is_real = (
            heights[dead] > 0.2 * heights[live] or heights[valley[0]] < heights[dead] - 2 * noise
        )
        if is_real and heights[valley[0]] < depth * heights[dead]:
            return float(grid[live]), float(max(grid[int(valley.mean())], grid[live] + 0.6 * gap))
    near = sample[sample < grid[live] + 3]
    return float(grid[live]), float(grid[live] + max(WITHOUT_VALLEY, 5 * spread(near)))


def has_shallow_valleys(signals: Sequence[np.ndarray]) -> bool:
    """Whether most files have a peak of dead cells, but some would miss theirs on their own."""
    shares = [
        [np.mean(signal > live_and_bound(signal, depth=depth)[1]) for signal in signals]
        for depth in (0.45, 0.85, ANY_VALLEY)
    ]
    deep, likely, possible = np.array(shares)
    return bool(len(signals) and np.median(likely) > 0.02 and (possible - deep).max() > 0.1)


def spill_slope(dye: np.ndarray, marker: np.ndarray) -> float:
    """The dye's signal per unit of a marker, if it follows it among that marker's bright events."""
    if len(dye) < 15:
        return 0
    order = ranks(np.column_stack([dye, marker])) - 0.5
    # Dead cells among them would hide the line that the live ones form.
    agreement = 1 - (spread(order[:, 0] - order[:, 1]) ** 2) * 6
    is_line = agreement > 0.8 and np.ptp(dye) > 0 and np.ptp(marker) > 0
    return max(float(np.median(dye / marker)), 0) if is_line else 0


def without_spill(dye: np.ndarray, spill: np.ndarray) -> np.ndarray:
    """Errs towards taking too much, but leaves events no lower than the unstained ones."""
    return np.maximum(dye - 1.3 * np.maximum(spill, 0), np.minimum(dye, 0))


def background(forward: np.ndarray, side: np.ndarray) -> np.ndarray:
    """How much brighter than small cells each event is expected to be when alive.

    Autofluorescence and surface staining grow with granularity. Dying cells get a little more
    granular too, but they shrink.
    """
    sizes, sides = thinned(forward), thinned(side)
    usual_side = quantile(sides, 0.4)
    if not usual_side > 0:
        return np.ones(len(side), np.float32)
    is_large = (forward >= 0.8 * median(sizes[sides <= usual_side])) | (side > 4 * usual_side)
    return np.where(is_large, (side / (1.5 * usual_side)).clip(1, MOST_BACKGROUND), 1)


def is_one_cell_type(bright: np.ndarray, stains: np.ndarray) -> bool:
    """Whether the bright events differ from the others in some marker, as a cell type would."""
    order = ranks(stains)
    return bool((np.abs(order[bright].mean(0) - order[~bright].mean(0)) > 0.25).any())
