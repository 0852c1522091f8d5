"""Leiden clusters and UMAP of some points."""

import random

import igraph
import numpy as np
from scipy import sparse

from cytovi_workflow.config.populations import Clustering
from cytovi_workflow.core.neighbours import NeighbourIndex

UMAP_EPOCHS = 70
UMAP_NEIGHBOURS = 15


def by_size(codes: np.ndarray) -> np.ndarray:
    """Renumber from 0, the commonest first."""
    _, dense, counts = np.unique(codes, return_inverse=True, return_counts=True)
    return np.argsort(np.argsort(-counts, stable=True))[dense]


def shared_neighbours(points: np.ndarray, neighbours: int, seed: int) -> igraph.Graph:
    """Each point joined to its nearest, by the Jaccard index of the two neighbourhoods."""
    _, indices = NeighbourIndex(points, seed).search_own(neighbours)
    count, size = len(points), indices.shape[1] + 1
    members = np.column_stack([np.arange(count), indices]).ravel()
    near = sparse.csr_array((np.ones(len(members)), members, size * np.arange(count + 1)))
    shared = sparse.triu((near @ near.T).multiply((near + near.T).sign()), 1, "coo")
    weights = {"weight": shared.data / (2 * size - shared.data)}
    return igraph.Graph(count, np.column_stack(shared.coords), edge_attrs=weights)


def communities(graph: igraph.Graph, resolution: float, seed: int) -> np.ndarray:
    """A Leiden cluster for every vertex, numbered from the largest."""
    igraph.set_random_number_generator(random.Random(seed))
    found = graph.community_leiden("modularity", "weight", resolution=resolution, n_iterations=2)
    return by_size(np.array(found.membership))


def leiden(points: np.ndarray, settings: Clustering, seed: int) -> np.ndarray:
    return communities(
        shared_neighbours(points, settings.neighbours, seed), settings.resolution, seed
    )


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
        # The same repulsion as five samples give, at half the cost.
        negative_sample_rate=2,
        repulsion_strength=2.5,
        initialize_method="none",
        initial_coordinates=4 * start / start[:, 0].std(),
        optimize_seed=seed,
    )
    return embedding.astype(np.float32)
