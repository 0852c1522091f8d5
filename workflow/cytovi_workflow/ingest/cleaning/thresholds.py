"""Where debris, doublets and dead cells begin. Each rule leaves a clean sample as it is."""

import numpy as np

from cytovi_workflow.ingest.cleaning.stability import spread

FEWEST_EVENTS = 100
LONGER_PULSE = np.log(1.35)
"""A doublet's area over height is 1.5 to 2 times a singlet's."""
WIDENING = 0.5
"""The most that a single cell's log pulse width grows with its log height."""
DEAD_GAP = 1.5
"""In arcsinh units. Live myeloid cells take up some dye, but stay closer than this."""


def thinned(values: np.ndarray) -> np.ndarray:
    """Enough events to place a threshold."""
    return values[:: len(values) // 100_000 + 1]


def pulse_excess(area: np.ndarray, height: np.ndarray) -> tuple[np.ndarray, float]:
    """Each event's log pulse width over that of singlets of its height, and the doublets' bound.

    Large cells have wider pulses too, but also higher ones, so they are compared with each other.
    """
    valid = (area > 0) & (height > 0)
    if valid.sum() < FEWEST_EVENTS:
        return np.zeros(len(area)), np.inf
    size = np.log(height[valid])
    width = np.log(area[valid]) - size
    step, widths = np.round(thinned(size) / 0.1), thinned(width)
    steps, counts = np.unique(step, return_counts=True)
    filled = counts >= min(10, int(counts.max()))
    steps, counts = steps[filled], counts[filled]
    singlet = np.array([np.quantile(widths[step == one], 0.3) for one in steps])
    # Where doublets outnumber the singlets of their height, they would pass for the norm.
    main = counts.argmax()
    above = 0.1 * (steps - steps[main])
    cap = np.where((above > 0) & (above < np.log(2)), singlet[main] + WIDENING * above, np.inf)
    excess = np.zeros(len(area))
    excess[valid] = width - np.interp(size, steps * 0.1, np.minimum(singlet, cap))
    sample = thinned(excess[valid])
    return excess, float(max(LONGER_PULSE, np.median(sample) + 4 * spread(sample)))


def relative_to_cells(signal: np.ndarray) -> tuple[np.ndarray, float]:
    """The log of a signal over that of the typical intact cell, and the spread among such cells."""
    logs = np.log(np.maximum(signal, 1))
    sample = thinned(logs)
    cells = sample[sample > np.quantile(sample, 0.9) - np.log(8)]
    return logs - np.median(cells), float(spread(cells))


def bright_bound(signal: np.ndarray) -> float:
    """The valley above the lowest large peak of an arcsinh signal, or else a bound far above it."""
    sample = thinned(signal)
    low, high = np.quantile(sample, [0.001, 0.9999])
    counts, edges = np.histogram(sample, np.arange(low - 1, min(high, low + 30) + 1, 0.05))
    density = np.convolve(counts, np.exp(-0.5 * (np.arange(-12, 13) / 4) ** 2), "same")
    peaks = np.flatnonzero((density[1:-1] > density[:-2]) & (density[1:-1] >= density[2:])) + 1
    # Over-compensated events make peaks below zero.
    large = peaks[density[peaks] > 0.15 * density.max()]
    live = next((peak for peak in large if edges[peak] > -0.5), large[-1])
    bright = peaks[edges[peaks] > edges[live] + DEAD_GAP]
    if len(bright):
        dead = bright[density[bright].argmax()]
        valley = live + np.flatnonzero(density[live:dead] == density[live:dead].min())
        if density[valley[0]] < 0.7 * density[dead]:
            return float(max(edges[int(valley.mean())], edges[live] + DEAD_GAP * 2 / 3))
    return float(edges[live] + max(2 * DEAD_GAP, 5 * spread(sample)))
