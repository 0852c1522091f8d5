"""What every imputation peer takes."""

from typing import NamedTuple

import numpy as np
from sklearn.neighbors import NearestNeighbors


class Known(NamedTuple):
    """What is known of each cell."""

    backbone: np.ndarray
    batch: np.ndarray


def nearest_donors(donors: Known, queries: Known, count: int) -> np.ndarray:
    search = NearestNeighbors(n_neighbors=min(count, len(donors.batch)), algorithm="brute")
    return search.fit(donors.backbone).kneighbors(queries.backbone, return_distance=False)
