"""Leiden clusters and UMAP of some points."""

import random

import igraph
import numpy as np

from cytovi_workflow.config.populations import Clustering
from cytovi_workflow.core.neighbours import NeighbourIndex

UMAP_EPOCHS = 100
UMAP_NEIGHBOURS = 15


def by_size(codes: np.ndarray) -> np.ndarray:
    """Renumber from 0, the commonest first."""
    _, dense, counts = np.unique(codes, return_inverse=True, return_counts=True)
    return np.argsort(np.argsort(-counts, stable=True))[dense]


def leiden(points: np.ndarray, settings: Clustering, seed: int) -> np.ndarray:
    """A cluster for every point, numbered from the largest."""
    _, indices = NeighbourIndex(points, seed).search_own(settings.neighbours)
    sources = np.repeat(np.arange(len(points)), indices.shape[1])
    graph = igraph.Graph(len(points), np.column_stack([sources, indices.ravel()]))
    igraph.set_random_number_generator(random.Random(seed))
    found = graph.community_leiden("modularity", resolution=settings.resolution, n_iterations=2)
    return by_size(np.array(found.membership))


def umap(points: np.ndarray, seed: int) -> np.ndarray:
    """UMAP by scran's C++ library: umap-learn first compiles for over a minute."""
    import knncolle
    import scranpy

    distances, indices = NeighbourIndex(points, seed).search_own(UMAP_NEIGHBOURS)
    # Spectral layouts fail where islands are unconnected, as cell types often are.
    centred = np.pad(points - points.mean(axis=0), ((0, 0), (0, 1))).astype(float)
    start = centred @ np.linalg.eigh(centred.T @ centred)[1][:, :-3:-1]
    embedding = scranpy.run_umap(
        knncolle.FindKnnResults(indices.astype(np.uint32), distances.astype(float)),
        num_neighbors=indices.shape[1],
        min_dist=0.3,
        num_epochs=UMAP_EPOCHS,
        initialize_method="none",
        initial_coordinates=4 * start / start[:, 0].std(),
        optimize_seed=seed,
    )
    return embedding.astype(np.float32)
