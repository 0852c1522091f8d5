"""Events at the top of a detector's range. Compensation hides them, so this comes before it.

Cells that are too bright for the detector are still cells, and removing them would remove their
population. Only strays go: events that nothing but their one value sets apart.
"""

import numpy as np

from cytovi_workflow.ingest.cleaning.signals import BLOCK, ranks, thinned

POPULATION_SHARE = 0.01


def off_scale(
    values: np.ndarray, ceilings: dict[int, tuple[float, float]]
) -> dict[int, np.ndarray]:
    """By column, the rows at the top of its range, where it has any."""
    # Of the few values that reach any ceiling, which are quick to find.
    lowest, largest = min(low for low, _ in ceilings.values()), np.zeros_like(values[0])
    for start in range(0, len(values), BLOCK):
        block = values[start : start + BLOCK].ravel()
        high = np.flatnonzero(block >= lowest)
        high = high[np.isfinite(block[high])]
        np.maximum.at(largest, high % values.shape[1], block[high])
    return {
        column: np.flatnonzero(values[:, column] >= low)
        for column, (low, high) in ceilings.items()
        # Values above the range show that it is not the instrument's.
        if low <= largest[column] <= high
    }


def are_strays(values: np.ndarray, rows: np.ndarray, column: int, others: list[int]) -> bool:
    """Whether off-scale rows are few, far above all else, and any cells in the `others` columns."""
    signal = values[:, column]
    shoulder = np.sum(signal > signal[rows].min() / 2) - len(rows)
    if len(rows) >= POPULATION_SHARE * len(values) or shoulder > len(rows) / 4:
        return False
    shown = thinned(rows)
    order = ranks(np.concatenate([values[shown], thinned(values)[::4]])[:, others])
    chi_squared = 12 * len(shown) * np.sum((order[: len(shown)].mean(0) - 0.5) ** 2)
    return bool(chi_squared <= len(others) + 3 * np.sqrt(2 * len(others)))
