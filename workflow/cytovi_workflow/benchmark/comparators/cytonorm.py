"""CytoNorm (Van Gassen et al. 2020), written from its description and checked against cytonormpy.

cytonormpy itself needs an older FlowIO than FlowKit allows.
"""

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.interpolate import PchipInterpolator

from cytovi_workflow.benchmark.comparators.base import Integrated, Options, peer_input
from cytovi_workflow.benchmark.inputs import codes, uniformly_drawn
from cytovi_workflow.benchmark.som import nearest_node, train_som
from cytovi_workflow.core import keys

LEVELS = np.arange(1, 100) / 100
FEWEST_CELLS = 50
MAP_SIDE = 10
MOST_UNCORRECTED = 0.1


def control_cells(obs: pd.DataFrame) -> np.ndarray:
    """The cells to learn from: of the anchors that most batches ran, and all of other batches."""
    batch = pd.Series(codes(obs[keys.BATCH]))
    anchor = pd.Series(obs.get(keys.ANCHOR, ""), obs.index, object).fillna("").to_numpy()
    reach = batch.groupby(anchor).transform("nunique").where(anchor != "", 0)
    chosen = reach == max(reach.max(), 2)
    return (chosen | ~chosen.groupby(batch).transform("any")).to_numpy() & uniformly_drawn(obs)


def metaclusters(
    values: np.ndarray, batch: np.ndarray, control: np.ndarray, most: int, seed: int
) -> np.ndarray:
    """For every cell, its cluster of the nodes of a map of the controls, as in FlowSOM.

    As the authors advise, there are fewer clusters where they would split the cells by batch.
    """
    nodes = train_som(values[control], seed, MAP_SIDE)
    node, tree = nearest_node(values, nodes), linkage(nodes, "average")
    for count in range(most, 0, -1):
        cluster = fcluster(tree, count, "maxclust")[node]
        sizes = pd.crosstab(cluster[control], batch[control])
        unshared = sizes[sizes.min(axis=1) < FEWEST_CELLS]
        if unshared.to_numpy().sum() <= MOST_UNCORRECTED * control.sum():
            break
    return cluster


def _moved(values: np.ndarray, quantiles: np.ndarray, goal: np.ndarray) -> np.ndarray:
    """`values` through the monotone curve from `quantiles` to `goal`, straight beyond its ends."""
    x, tie = np.unique(quantiles, return_inverse=True)
    y = np.bincount(tie, goal) / np.bincount(tie)
    if len(x) < 2 or not np.ptp(goal):
        return values
    inside, slopes = values.clip(x[0], x[-1]), np.diff(y) / np.diff(x)
    beyond = (values - inside) * np.where(values < inside, slopes[0], slopes[-1])
    return PchipInterpolator(x, y)(inside) + beyond


def normalise(
    values: np.ndarray, batch: np.ndarray, control: np.ndarray, cluster: np.ndarray
) -> np.ndarray:
    """Per cluster and marker, move each batch so that its controls' quantiles meet their mean."""
    corrected = values.copy()
    for level in np.unique(cluster):
        parts = [(cluster == level) & (batch == one) for one in np.unique(batch)]
        parts = [rows for rows in parts if (rows & control).sum() >= FEWEST_CELLS]
        quantiles = [np.quantile(values[rows & control], LEVELS, axis=0) for rows in parts]
        for rows, own in zip(parts, quantiles, strict=True):
            moved = map(_moved, values[rows].T, own.T, np.mean(quantiles, axis=0).T)
            corrected[rows] = np.column_stack(list(moved))
    return corrected


def integrate(cells: AnnData, options: Options) -> Integrated:
    values, batch = peer_input(cells, options), codes(cells.obs[keys.BATCH])
    control, count = control_cells(cells.obs), options.settings.cytonorm_clusters
    cluster = metaclusters(values, batch, control, count, options.seed)
    corrected = normalise(values, batch, control, cluster)
    return Integrated(corrected, before=values, after=corrected)
