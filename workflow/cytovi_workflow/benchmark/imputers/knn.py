"""The mean of the 10 nearest cells that have the marker."""

import numpy as np

from cytovi_workflow.benchmark.imputers.base import Known, nearest_donors


def predict(donors: Known, values: np.ndarray, queries: Known, seed: int) -> np.ndarray:
    return values[nearest_donors(donors, queries, 10)].mean(axis=1)
