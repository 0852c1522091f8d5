"""CyTOFmerge (Abdelaal et al. 2019): the median of the 50 nearest cells that have the marker."""

import numpy as np

from cytovi_workflow.benchmark.imputers.base import Known, nearest_donors


def predict(donors: Known, values: np.ndarray, queries: Known, seed: int) -> np.ndarray:
    return np.median(values[nearest_donors(donors, queries, 50)], axis=1)
