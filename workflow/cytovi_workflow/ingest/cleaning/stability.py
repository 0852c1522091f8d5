"""Stretches of an acquisition in which the flow or the signal was unstable."""

from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from cytovi_workflow.ingest.cleaning.signals import spread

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


def _signal_jumps(events: np.ndarray) -> np.ndarray:
    """`events` is bins by events by markers. Ranks make this blind to the transform."""
    pooled = events.reshape(-1, events.shape[2])
    ranks = np.zeros(events.shape, np.uint8)
    for decile in np.quantile(pooled[:: len(pooled) // 5000 + 1], np.arange(1, 10) / 10, axis=0):
        ranks += events > decile.astype(events.dtype)
    sd = ranks.reshape(pooled.shape)[:: len(pooled) // 5000 + 1].std(0)
    means = ranks.mean(1)[:, sd > 0] / sd[sd > 0]
    shift = means - np.median(means, axis=0)
    noise = np.maximum(spread(means), events.shape[1] ** -0.5)
    # A running median finds milder faults that last, and keeps their edges.
    windows = sliding_window_view(np.pad(shift, ((2, 2), (0, 0)), "reflect"), 5, axis=0)
    brief = np.abs(shift) > np.maximum(5 * noise, SMALLEST_SHIFT)
    lasting = np.abs(np.median(windows, axis=2)) > np.maximum(3 * noise, SMALLEST_SHIFT)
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
    events = values[rows[order[edges[:-1, None] + within]]][:, :, columns]
    flagged = _rate_jumps(clock[order], edges) | _signal_jumps(events)
    flagged[1:-1] |= flagged[:-2] & flagged[2:]
    removed = np.empty(len(rows), bool)
    removed[order] = np.repeat(flagged, np.diff(edges))
    return removed
