"""Summaries of a signal that several cleaning steps share."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

FEWEST_EVENTS = 100
ENOUGH_EVENTS = 20_000
BLOCK = 1 << 11
"""Events that are worked on together, and stay in the processor's cache meanwhile."""


def thinned(values: np.ndarray, most: int = ENOUGH_EVENTS) -> np.ndarray:
    """Enough events to place a threshold."""
    return values[:: max(len(values) - 1, 0) // most + 1]


def _ordered(values: np.ndarray) -> np.ndarray:
    """Each column sorted, or all NaN if it has one. NumPy sorts faster than it partitions."""
    ordered = np.array(values.T, order="C")
    ordered.sort()
    ordered[np.isnan(ordered[..., -1])] = np.nan
    return ordered.T


def quantile(values: np.ndarray, share: float | Sequence[float] | np.ndarray) -> Any:
    """As `np.quantile` of floats along the first axis, in a fifth of its time."""
    ordered, last = _ordered(values), len(values) - 1

    def at(position: float) -> Any:
        low, high = ordered[int(position)], ordered[min(int(position) + 1, last)]
        part = position % 1
        return low + (high - low) * part if part < 0.5 else high - (high - low) * (1 - part)

    if isinstance(share, float):
        return at(share * last)
    return np.array([at(position) for position in np.multiply(share, last)])


def median(values: np.ndarray) -> Any:
    ordered = _ordered(values)
    return (ordered[len(values) // 2] + ordered[(len(values) - 1) // 2]) / 2


def spread(values: np.ndarray) -> np.ndarray:
    """The standard deviation of the bulk, by the median absolute deviation."""
    return 1.4826 * median(np.abs(values - median(values)))


def finite(values: np.ndarray, infinity: float | None = None) -> np.ndarray:
    """As `np.nan_to_num` in place, which is slow to find that there is nothing to do."""
    if np.isfinite(values).all():
        return values
    return np.nan_to_num(values, copy=False, posinf=infinity, neginf=infinity)


def ranks(values: np.ndarray) -> np.ndarray:
    """Each value's rank in its column, from 0 to 1. Ties share the middle rank."""
    sums = np.empty(values.shape[::-1])
    for column, own in zip(values.T, sums, strict=True):
        known = column[order := np.argsort(column)]
        own[order] = known.searchsorted(known, "left") + known.searchsorted(known, "right")
    return sums.T / (2 * len(values))


def cells_of(signal: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """Each event's nearest point of an evenly spaced grid; `len(grid)` if it is off the grid."""
    position = (signal - grid[0]) / (grid[1] - grid[0]) + 0.5
    return np.where((position >= 0) & (position < len(grid)), position, len(grid)).astype(np.intp)


@cache
def _kernel(steps: float) -> np.ndarray:
    kernel = np.exp(-0.5 * (np.arange(-round(4 * steps), round(4 * steps) + 1) / steps) ** 2)
    return kernel / kernel.sum()


def density(cells: np.ndarray, points: int, bandwidth: float) -> np.ndarray:
    """The smoothed number of events at each point of a grid. `bandwidth` counts its steps."""
    kernel = _kernel(bandwidth)
    counts = np.bincount(cells, minlength=points)[:points]
    return np.convolve(counts, kernel)[len(kernel) // 2 : -(len(kernel) // 2)]


def peaks(heights: np.ndarray) -> np.ndarray:
    return np.flatnonzero((heights[1:-1] > heights[:-2]) & (heights[1:-1] >= heights[2:])) + 1


def bright_levels(stains: np.ndarray) -> np.ndarray:
    """Per antibody, the linear intensity above which an event is clearly stained.

    That is within threefold of the brightest cells, and well outside the noise around zero.
    """
    lowest, low, top = quantile(stains, [0.01, 0.1, 0.995])
    return np.max([top / 3, 5 * np.abs(low), 3 * np.abs(lowest)], axis=0)
