"""scikit-learn's gradient-boosted trees, with its defaults, on the backbone and the batch."""

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor

from cytovi_workflow.benchmark.imputers.base import Known


def predict(donors: Known, values: np.ndarray, queries: Known, seed: int) -> np.ndarray:
    batches = np.unique(donors.batch)
    train, test = (np.c_[c.backbone, c.batch[:, None] == batches] for c in (donors, queries))
    trees = HistGradientBoostingRegressor(random_state=seed)
    return np.column_stack([trees.fit(train, marker).predict(test) for marker in values.T])
