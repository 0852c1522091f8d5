"""cyCombine's panel merging: a draw from the kernel density of the cell's SOM node."""

import numpy as np

from cytovi_workflow.benchmark.imputers.base import Known
from cytovi_workflow.benchmark.som import som_nodes

MIN_DONORS = 50


def _bandwidth(values: np.ndarray) -> np.ndarray:
    """Silverman's rule of thumb, the default of R's `density`."""
    spread = values.std(axis=0, ddof=1)
    robust = np.ptp(np.quantile(values, [0.25, 0.75], axis=0), axis=0) / 1.34
    return 0.9 * np.where(robust > 0, np.minimum(spread, robust), spread) * len(values) ** -0.2


def predict(donors: Known, values: np.ndarray, queries: Known, seed: int) -> np.ndarray:
    """NaN in nodes with under 50 donors, as in R."""
    random = np.random.default_rng(seed)
    nodes = som_nodes(np.vstack([donors.backbone, queries.backbone]), seed)
    donor_node, query_node = np.split(nodes, [len(values)])
    predicted = np.full((len(query_node), values.shape[1]), np.nan)
    for node in np.unique(query_node):
        pool, rows = values[donor_node == node], query_node == node
        if len(pool) >= MIN_DONORS:
            drawn = random.normal(random.choice(pool, rows.sum()), _bandwidth(pool))
            predicted[rows] = np.clip(drawn, pool.min(axis=0), pool.max(axis=0))
    return predicted
