"""What every imputation peer takes."""

from typing import NamedTuple

import numpy as np

from cytovi_workflow.core.neighbours import NeighbourIndex


class Known(NamedTuple):
    """What is known of each cell."""

    backbone: np.ndarray
    batch: np.ndarray


def nearest_donors(donors: Known, queries: Known, count: int) -> np.ndarray:
    return NeighbourIndex(donors.backbone, exact=True).search(queries.backbone, count)[1]
