"""Levels as columns of a linear model."""

import numpy as np


def indicators(levels: np.ndarray) -> np.ndarray:
    """One column of 0 and 1 for each distinct value, in sorted order."""
    return (levels[:, None] == np.unique(levels)).astype(float)
