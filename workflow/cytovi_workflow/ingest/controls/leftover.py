"""Errors of compensation or unmixing, found in stained cells themselves.

Biology cannot make a marker negative, so cells that sink below zero in one marker as they brighten
in another are over-compensated. Nor does it hold two markers in one exact ratio, so a tight
diagonal along the lower edge of a plot is spill that was left in.
"""

from typing import NamedTuple

import numpy as np

FEWEST_EVENTS = 500
SMALLEST, LARGEST = 0.01, 0.6
"""Shares of the bright marker. Two stains of one protein complex come close to 1."""
WIDEST_DIAGONAL = 0.2
LEVELS = np.array([0.03, 0.1, 0.25, 0.4, 0.5])


class Leftover(NamedTuple):
    source: int
    target: int
    share: float
    """Of the source's signal that shows in the target: negative if too much was taken away."""


def _levels(values: np.ndarray) -> np.ndarray:
    """By level, source and target, from sources by targets by events."""
    return np.moveaxis(np.sort(values)[..., (LEVELS * values.shape[-1]).astype(int)], -1, 0)


def _width(levels: np.ndarray) -> np.ndarray:
    """About the negatives' standard deviation, even if they are under a quarter of the events."""
    return np.minimum((levels[2] - levels[0]) / 1.2, (levels[1] - levels[0]) / 0.4) + 1e-9


def _diagonal(bright: np.ndarray, half: np.ndarray, start: np.ndarray) -> tuple[np.ndarray, ...]:
    """The lower edge's slope and relative width: infinite, unless half as bright cells share it."""
    own = np.arange(len(start))
    ratio, half_ratio = (
        _levels((cells - start[..., None]) / cells[own, own, None]) for cells in (bright, half)
    )
    is_straight = np.abs(half_ratio[2] - ratio[2]) < 0.25 * ratio[2]
    return ratio[2], np.where(is_straight, (ratio[3] - ratio[1]) / ratio[2], np.inf)


def find_leftovers(values: np.ndarray) -> list[Leftover]:
    """From one file's events by markers, on a linear scale. A target gets its likeliest source."""
    n_events, n_markers = values.shape
    if n_events < FEWEST_EVENTS:
        return []
    by_marker, own = np.ascontiguousarray(values.T), np.arange(n_markers)
    order, size = by_marker.argsort(), int(np.clip(n_events // 50, 25, 150))
    ranked = np.take_along_axis(by_marker, order, 1)
    top = n_events - size - n_events // 1000
    halfway = np.sum(ranked < ranked[:, [top + size // 2]] / 2.5, 1) - size // 2
    starts = np.full(n_markers, top), halfway.clip(0, top - size)
    ranks = [start[:, None] + np.arange(size) for start in starts]
    ranks.append(np.linspace(0, n_events / 3, 2 * size).astype(int)[None])
    bright, half, dim = (
        values[np.take_along_axis(order, some, 1)].transpose(0, 2, 1) for some in ranks
    )
    high, middle, low = map(_levels, (bright, half, dim))
    signal, halved = high[4, own, own, None], middle[4, own, own, None]
    overall = _width(ranked[:, (LEVELS * n_events).astype(int)].T)
    noise = np.minimum(_width(low), overall)
    base = np.minimum(low[2], low[1] + noise)
    with np.errstate(divide="ignore", invalid="ignore"):
        floor = np.minimum(base, 0)
        drop, error = floor - high[4], 2 * (high[4] - high[2]) / np.sqrt(size)
        sinks = (drop > 3 * noise) & (drop > 5 * error) & (floor - middle[4] < 0.8 * drop)

        # The line starts at the dim cells' level, or at zero where those are mostly positive.
        (slope, width), (from_zero, zero_width) = (
            _diagonal(bright, half, start) for start in (base, floor)
        )
        slope, width = np.where(width < zero_width, [slope, width], [from_zero, zero_width])
        rises = (high[2] - base > 5 * noise) & (width < WIDEST_DIAGONAL) & (halved < 0.6 * signal)
        rises &= n_events >= 2 * FEWEST_EVENTS  # Among fewer, biology can look as tight.
        share = np.where(sinks, -drop / signal, slope)
        evidence = np.where(sinks, drop / error, 1 / width)
    is_found = (sinks | rises) & (np.abs(share) > SMALLEST) & (share < LARGEST)
    is_found &= signal > 10 * overall[:, None]
    is_found[own, own] = False
    best = np.where(is_found, evidence, 0).argmax(0)
    return [
        Leftover(int(source), target, float(share[source, target]))
        for target, source in enumerate(best)
        if is_found[source, target]
    ]
