"""Stretches of an acquisition in which the flow or the signal was unstable."""

from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from cytovi_workflow.ingest.cleaning.signals import BLOCK, median, quantile, spread

BINS, FEWEST_BINS = 500, 20
FEWEST_PER_BIN, SCORED_PER_BIN = 50, 200
RATE_FACTOR = 3
SMALLEST_SHIFT = 0.4
"""In standard deviations of a marker's ranks. Long runs show smaller drifts that do no harm."""


def elapsed(time: np.ndarray, tick: float) -> tuple[np.ndarray, list[slice]]:
    """Time since the start, over the clock's restarts; and the runs to judge one by one.

    A counter wraps at a power of two. Other restarts join tubes, or the exports of several gates.
    """
    steps = np.diff(time.astype(float), prepend=time[0])
    restarts = steps < -0.05 * np.ptp(time)
    if restarts.mean() > 0.02:  # The events were shuffled.
        return time.astype(float) - time.min(), [slice(None)]
    bits = np.log2(max(time.max() / tick, 1))
    joins = [] if abs(bits - round(bits)) < 0.01 else np.flatnonzero(restarts).tolist()
    runs = [slice(*ends) for ends in pairwise([0, *joins, len(time)])]
    return np.cumsum(np.where(restarts, 0, steps)), runs


def _rate_jumps(clock: np.ndarray, edges: np.ndarray) -> np.ndarray:
    durations = np.diff(clock[np.minimum(edges, len(clock) - 1)]) / np.diff(edges)
    steps = np.diff(clock)
    tick = steps[steps > 0].min() / np.diff(edges)
    slowness = np.log(durations + tick)
    shift = np.abs(slowness - np.median(slowness))
    is_resolved = np.median(durations / tick) >= 3
    return is_resolved & (shift > max(np.log(RATE_FACTOR), 4 * spread(slowness)))


def _mean_ranks(values: np.ndarray, rows: np.ndarray, columns: list[int]) -> np.ndarray:
    """Bins by markers that vary, in standard deviations. `rows` is bins by events.

    Ranks, here among deciles, make this blind to the transform.
    """
    sample = values.take(rows.ravel()[:: rows.size // 5000 + 1], axis=0)
    deciles = np.zeros((9, values.shape[1]), values.dtype)
    deciles[:, columns] = quantile(sample[:, columns], np.arange(1, 10) / 10)
    # A bin's events lie end to end, since NumPy is slow on short rows.
    tiled = np.tile(deciles, rows.shape[1])

    def ranks(chosen: np.ndarray) -> np.ndarray:
        events = values.take(chosen, axis=0).reshape(len(chosen), -1)
        found = np.zeros(events.shape, np.uint8)
        for decile in tiled:
            found += (events > decile).view(np.uint8)
        return found.reshape(*chosen.shape, -1)

    sd = (sample > deciles[:, None]).sum(0, np.uint8).std(0)[columns]
    parts = np.array_split(rows, rows.size // BLOCK + 1)
    sums = np.concatenate([ranks(part).sum(1, np.uint16) for part in parts])[:, columns]
    return sums[:, sd > 0] / rows.shape[1] / sd[sd > 0]


def _signal_jumps(means: np.ndarray, per_bin: int) -> np.ndarray:
    shift = means - median(means)
    noise = np.maximum(spread(means), per_bin**-0.5)
    # A running median finds milder faults that last, and keeps their edges.
    windows = sliding_window_view(np.pad(shift, ((2, 2), (0, 0)), "reflect"), 5, axis=0)
    brief = np.abs(shift) > np.maximum(5 * noise, SMALLEST_SHIFT)
    lasting = np.abs(np.sort(windows)[..., 2]) > np.maximum(3 * noise, SMALLEST_SHIFT)
    return (brief | lasting).any(1)


def unstable(
    clock: np.ndarray, values: np.ndarray, rows: np.ndarray, columns: list[int]
) -> np.ndarray | None:
    """Which of `rows`, acquired at `clock`, fall in unstable bins; None if that cannot be told."""
    bins = min(BINS, len(rows) // FEWEST_PER_BIN)
    if bins < FEWEST_BINS or np.ptp(clock) == 0:
        return None
    order = np.argsort(clock, kind="stable")
    edges = np.linspace(0, len(rows), bins + 1).astype(int)
    size = len(rows) // bins
    within = np.linspace(0, size - 1, min(size, SCORED_PER_BIN)).astype(int)
    means = _mean_ranks(values, rows[order[edges[:-1, None] + within]], columns)
    flagged = _rate_jumps(clock[order], edges) | _signal_jumps(means, len(within))
    flagged[1:-1] |= flagged[:-2] & flagged[2:]
    removed = np.empty(len(rows), bool)
    removed[order] = np.repeat(flagged, np.diff(edges))
    return removed
