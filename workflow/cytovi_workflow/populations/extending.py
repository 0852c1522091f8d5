"""What was found in the subsample, extended to any event."""

import numpy as np
import pandas as pd
from anndata import AnnData

from cytovi_workflow.core import keys
from cytovi_workflow.populations.finding import Populations
from cytovi_workflow.populations.label_transfer import Labeller
from cytovi_workflow.populations.landmarks import Landmarks


class Extender:
    """Events in the subsample keep their position.

    Cells mapped onto a reference have no `populations`, and take their neighbours' cluster.
    """

    def __init__(
        self,
        cells: AnnData,
        labeller: Labeller | None,
        populations: Populations | None,
        seed: int,
    ) -> None:
        self.cells, self.labeller = cells, labeller
        self.populations = populations
        self.clusters = cells.obs[keys.CLUSTER].cat.codes.to_numpy()
        self.landmark_rows = rows = np.flatnonzero(cells.obs[keys.LANDMARK])
        latent, positions = cells.obsm[keys.LATENT], cells.obsm[keys.UMAP]
        self.landmarks = Landmarks(latent[rows], self.clusters[rows], positions[rows], seed)

    def extend(
        self, obs: pd.DataFrame, rows: np.ndarray, latent: np.ndarray, corrected: np.ndarray
    ) -> tuple[pd.DataFrame, np.ndarray]:
        """`obs` with clusters, and the UMAP. `rows` are in the subsample, or -1."""
        known, nearest, new = self.cells.obs, rows.astype(np.int32), rows < 0
        clusters, positions = self.clusters[nearest], self.cells.obsm[keys.UMAP][nearest]
        clusters[new], positions[new], landmark = self.landmarks.place(latent[new])
        nearest[new] = self.landmark_rows[landmark]
        named = pd.Categorical.from_codes(clusters, dtype=known[keys.CLUSTER].dtype)
        obs = obs.assign(**{keys.NEAREST_CELL: nearest, keys.CLUSTER: named})
        if keys.NOVELTY in known:
            obs[keys.NOVELTY] = known[keys.NOVELTY].to_numpy()[nearest]
        if self.labeller:
            obs = obs.assign(**self.labeller.columns(latent, obs.get(keys.NOVELTY)))
        if self.populations:
            values = pd.DataFrame(corrected, columns=self.cells.var_names, copy=False)
            obs = obs.assign(**self.populations.assign(values, latent, obs))
        return obs, positions
