"""Summaries of a signal that several cleaning steps share."""

import numpy as np

FEWEST_EVENTS = 100
ENOUGH_EVENTS = 20_000
BLOCK = 1 << 14


def thinned(values: np.ndarray, most: int = ENOUGH_EVENTS) -> np.ndarray:
    """Enough events to place a threshold."""
    return values[:: max(len(values) - 1, 0) // most + 1]


def spread(values: np.ndarray) -> np.ndarray:
    """The standard deviation of the bulk, by the median absolute deviation."""
    return 1.4826 * np.median(np.abs(values - np.median(values, axis=0)), axis=0)


def ranks(values: np.ndarray) -> np.ndarray:
    """Each value's rank in its column, from 0 to 1. Ties share the middle rank."""
    ordered = np.sort(values, axis=0).T
    sums = [
        np.searchsorted(known, column, "left") + np.searchsorted(known, column, "right")
        for known, column in zip(ordered, values.T, strict=True)
    ]
    return np.reshape(sums, values.shape[::-1]).T / (2 * len(values))


def density(signal: np.ndarray, grid: np.ndarray, bandwidth: float) -> np.ndarray:
    """The smoothed number of events at each point of an evenly spaced grid."""
    step = grid[1] - grid[0]
    counts, _ = np.histogram(signal, len(grid), (grid[0] - step / 2, grid[-1] + step / 2))
    reach = round(4 * bandwidth / step)
    kernel = np.exp(-0.5 * (np.arange(-reach, reach + 1) * step / bandwidth) ** 2)
    return np.convolve(counts, kernel / kernel.sum())[reach:-reach]


def peaks(heights: np.ndarray) -> np.ndarray:
    return np.flatnonzero((heights[1:-1] > heights[:-2]) & (heights[1:-1] >= heights[2:])) + 1


def bright_levels(stains: np.ndarray) -> np.ndarray:
    """Per antibody, the linear intensity above which an event is clearly stained.

    That is within threefold of the brightest cells, and well outside the noise around zero.
    """
    lowest, low, top = np.quantile(stains, [0.01, 0.1, 0.995], axis=0)
    return np.max([top / 3, 5 * np.abs(low), 3 * np.abs(lowest)], axis=0)
