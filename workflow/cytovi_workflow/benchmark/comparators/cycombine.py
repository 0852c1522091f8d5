"""cyCombine (Pedersen et al. 2022), written from its description and checked against R's."""

import numpy as np
import pandas as pd
from anndata import AnnData

from cytovi_workflow.benchmark.combat import combat
from cytovi_workflow.benchmark.comparators.base import COVARIATE, Integrated, Options, peer_input
from cytovi_workflow.benchmark.inputs import codes, z_scores
from cytovi_workflow.benchmark.som import som_nodes
from cytovi_workflow.core import keys

CELLS_PER_LEVEL = 5


def _protected(batch: np.ndarray, covariate: np.ndarray) -> np.ndarray:
    """The covariate's design in one node: empty if confounded with batch or nearly one level."""
    design = pd.get_dummies(covariate).to_numpy(float)
    full = np.hstack([pd.get_dummies(batch), design[:, 1:]])
    confounded = np.linalg.matrix_rank(full) < full.shape[1]
    lopsided = len(batch) < design.sum(axis=0).max() + CELLS_PER_LEVEL * design.shape[1]
    return design[:, :0] if confounded or lopsided else design[:, 1:]


def correct_nodes(
    values: np.ndarray, batch: np.ndarray, nodes: np.ndarray, covariate: np.ndarray
) -> np.ndarray:
    """ComBat within each node, capped at the node's range."""
    corrected = np.empty_like(values)
    for node in np.unique(nodes):
        rows = nodes == node
        own = values[rows]
        adjusted = combat(own, batch[rows], _protected(batch[rows], covariate[rows]))
        corrected[rows] = np.clip(adjusted, own.min(axis=0), own.max(axis=0))
    return corrected


def integrate(cells: AnnData, options: Options) -> Integrated:
    values, batch = peer_input(cells, options), codes(cells.obs[keys.BATCH])
    normalised = np.empty_like(values)
    for rows in (batch == level for level in np.unique(batch)):
        own = values[rows]
        ranks = options.settings.cycombine_ranks
        normalised[rows] = pd.DataFrame(own).rank(pct=True) if ranks else z_scores(own)
    covariate = codes(cells.obs.get(COVARIATE, np.zeros(cells.n_obs)))
    corrected = correct_nodes(values, batch, som_nodes(normalised, options.seed), covariate)
    return Integrated(corrected, before=values, after=corrected)
