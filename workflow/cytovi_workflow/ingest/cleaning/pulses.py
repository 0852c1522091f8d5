"""Doublets in flow cytometry, by the shape of the scatter pulse."""

import numpy as np

from cytovi_workflow.ingest.cleaning.signals import FEWEST_EVENTS, median, quantile, spread, thinned

LONGER_PULSE = np.log(1.35)
"""A doublet's area over height is 1.5 to 2 times a singlet's."""
WIDENING = 0.5
"""The most that a single cell's log pulse width grows with its log height."""


def pulse_excess(area: np.ndarray, height: np.ndarray) -> tuple[np.ndarray, float]:
    """Each event's log pulse width over that of singlets of its height, and the doublets' bound.

    Large cells have wider pulses too, but also higher ones, so they are compared with each other.
    """
    valid = (area > 0) & (height > 0)
    if valid.sum() < FEWEST_EVENTS:
        return np.zeros(len(area)), np.inf
    size = np.log(height[valid])
    width = np.log(area[valid]) - size
    step, widths = np.round(thinned(size, 100_000) / 0.1), thinned(width, 100_000)
    order = np.argsort(step.astype(np.int16), kind="stable")
    steps, starts, counts = np.unique(step[order], return_index=True, return_counts=True)
    filled = counts >= min(10, int(counts.max()))
    steps, counts, widths = steps[filled], counts[filled], widths[order]
    spans = zip(starts[filled], counts, strict=True)
    singlet = np.array([quantile(widths[start : start + count], 0.3) for start, count in spans])
    # Where doublets outnumber the singlets of their height, they would pass for the norm.
    main = counts.argmax()
    above = 0.1 * (steps - steps[main])
    cap = np.where((above > 0) & (above < np.log(2)), singlet[main] + WIDENING * above, np.inf)
    excess = np.zeros(len(area))
    excess[valid] = width - np.interp(size, steps * 0.1, np.minimum(singlet, cap))
    sample = thinned(excess[valid])
    return excess, float(max(LONGER_PULSE, median(sample) + 4 * spread(sample)))
