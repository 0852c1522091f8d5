"""Cells that stand for the cohort, from which any event takes its place on the UMAP."""

import numpy as np
from anndata import AnnData

from cytovi_workflow.core import keys
from cytovi_workflow.core.neighbours import NeighbourIndex, vote
from cytovi_workflow.core.sampling import Typical, even_cap, rare_rows, uniform_rows
from cytovi_workflow.populations.clustering import umap

PLACING_NEIGHBOURS = 5
EVENTS_IN_CACHE = 2048


def choose_landmarks(cells: AnnData, total: int, seed: int) -> np.ndarray:
    """Rows that stand for the cells: even over samples, with rare states and labels kept."""
    rng, latent, obs = np.random.default_rng(seed), cells.obsm[keys.LATENT], cells.obs
    if cells.n_obs <= total:
        return np.arange(cells.n_obs)
    samples = list(obs.groupby(keys.SAMPLE, observed=True).indices.values())
    cap = even_cap(np.array([len(rows) for rows in samples]), total)
    drawn = np.concatenate([rows[uniform_rows(len(rows), cap, rng)] for rows in samples])
    labels = obs[keys.LABEL].cat.codes.to_numpy() if keys.LABEL in obs else np.full(len(obs), -1)
    rare = rare_rows(drawn, Typical(latent[drawn], seed).distance(latent), labels, rng)
    return np.union1d(np.union1d(drawn, rare), np.flatnonzero(obs[keys.TOP_UP]))


class Landmarks:
    """Cells with a cluster and a UMAP position, which other events take from the nearest one.

    Its own neighbours stand in for the event's, which would take several times as long to find.
    """

    def __init__(
        self, latent: np.ndarray, clusters: np.ndarray, positions: np.ndarray, seed: int
    ) -> None:
        self.index = NeighbourIndex(latent, seed)
        around = self.index.search(latent, PLACING_NEIGHBOURS)[1]
        self.clusters, _ = vote(clusters, around)
        self.latent, self.positions = latent[around].astype(np.float32), positions[around]
        # Neighbours in other clusters would pull an event into the gap between islands.
        self.agree = (clusters[around] == self.clusters[:, None]).astype(np.float32)

    def place(self, latent: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each event's cluster, UMAP position and nearest landmark."""
        nearest, positions = self.index.nearest(latent), np.empty((len(latent), 2), np.float32)
        for start in range(0, len(latent), EVENTS_IN_CACHE):
            block = slice(start, start + EVENTS_IN_CACHE)
            gaps = self.latent.take(nearest[block], axis=0) - latent[block, None]
            weights = self.agree.take(nearest[block], axis=0)
            weights /= np.square(np.einsum("ckd,ckd->ck", gaps, gaps)) + 1e-12
            weights /= np.einsum("ck->c", weights)[:, None]
            positions[block] = (weights[:, None] @ self.positions.take(nearest[block], axis=0))[
                :, 0
            ]
        return self.clusters[nearest], positions, nearest


def lay_out(cells: AnnData, seed: int) -> None:
    """Add a UMAP of the landmarks, with the other cells placed among them."""
    latent, clusters = cells.obsm[keys.LATENT], cells.obs[keys.CLUSTER].cat.codes.to_numpy()
    rows = cells.obs[keys.LANDMARK].to_numpy()
    cells.obsm[keys.UMAP] = positions = np.empty((cells.n_obs, 2), np.float32)
    positions[rows] = umap(latent[rows], seed)
    landmarks = Landmarks(latent[rows], clusters[rows], positions[rows], seed)
    positions[~rows] = landmarks.place(latent[~rows])[1]
