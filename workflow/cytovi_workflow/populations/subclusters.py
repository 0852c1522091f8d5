"""Clusters within each cell type: Leiden on some cells, extended to any event by prototypes."""

from collections.abc import Mapping
from typing import Self

import igraph
import numpy as np
from pydantic import BaseModel

from cytovi_workflow.config.populations import Clustering
from cytovi_workflow.core.neighbours import k_means, nearest, rows_by_code
from cytovi_workflow.populations.arrays import Floats, Integers
from cytovi_workflow.populations.clustering import by_size, communities, shared_neighbours

SMALLEST = 10
MOST_PROTOTYPES, CELLS_PER_PROTOTYPE = 24, 30
RESAMPLES, RESAMPLED_SHARE = 5, 0.8


def _stability(graph: igraph.Graph, found: np.ndarray, resolution: float, seed: int) -> np.ndarray:
    """Per cluster, its mean Jaccard index with the best match among clusters of fewer cells."""
    rng, scores = np.random.default_rng(seed), []
    for again in range(1, RESAMPLES + 1):
        kept = np.sort(rng.permutation(len(found))[: int(np.ceil(RESAMPLED_SHARE * len(found)))])
        others = communities(graph.induced_subgraph(kept), resolution, seed + again)
        both = np.zeros((found.max() + 1, others.max() + 1))
        np.add.at(both, (found[kept], others), 1)
        scores.append((both / (both.sum(axis=0) + both.sum(axis=1)[:, None] - both)).max(axis=1))
    return np.mean(scores, axis=0)


def _leiden(
    points: np.ndarray, neighbours: int, resolution: float, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each point's cluster, and each cluster's stability. A type in one piece has none to test."""
    if len(points) >= 2 * SMALLEST:
        graph = shared_neighbours(points, neighbours, seed)
        if (found := communities(graph, resolution, seed)).any():
            return found, _stability(graph, found, resolution, seed)
    return np.zeros(len(points), int), np.ones(1)


def _prototypes(points: np.ndarray, seed: int) -> np.ndarray:
    count = int(np.clip(len(points) // CELLS_PER_PROTOTYPE, 1, MOST_PROTOTYPES))
    return k_means(points, count, 6, seed)


class Subclusters(BaseModel):
    prototypes: Floats
    cluster_of_prototype: Integers
    type_of_cluster: Integers
    stability: Floats

    @classmethod
    def fit(
        cls,
        points: np.ndarray,
        types: np.ndarray,
        rows: np.ndarray,
        settings: Clustering,
        split: Mapping[int, float],
        seed: int,
    ) -> Self:
        """The graph holds `rows`. The types in `split` have a resolution of their own."""
        prototypes, type_of_cluster, stability = [], [], []
        for code, places in rows_by_code(types[rows]):
            own = points[rows[places]]
            # Large types are split more readily: a small one's parts would be too small to test.
            resolution = split.get(code, settings.resolution * (len(own) / len(rows)) ** 0.5)
            found, stable = _leiden(own, settings.neighbours, resolution, seed)
            for cluster, size in enumerate(np.bincount(found)):
                if size >= SMALLEST or not cluster:
                    prototypes.append(_prototypes(own[found == cluster], seed))
                    type_of_cluster.append(code)
                    stability.append(stable[cluster])
        fitted = cls(
            prototypes=np.concatenate(prototypes),
            cluster_of_prototype=np.repeat(range(len(prototypes)), list(map(len, prototypes))),
            type_of_cluster=np.array(type_of_cluster),
            stability=np.array(stability),
        )
        return fitted._numbered_by_size(fitted.assign(points, types))

    def _numbered_by_size(self, clusters: np.ndarray) -> Self:
        """From the largest, and without those that no cell is nearest to."""
        number = np.full(len(self.stability), -1)
        number[clusters] = by_size(clusters)
        order, kept = (
            np.argsort(number)[(number < 0).sum() :],
            number[self.cluster_of_prototype] >= 0,
        )
        return type(self)(
            prototypes=self.prototypes[kept],
            cluster_of_prototype=number[self.cluster_of_prototype[kept]],
            type_of_cluster=self.type_of_cluster[order],
            stability=self.stability[order],
        )

    def assign(self, points: np.ndarray, types: np.ndarray) -> np.ndarray:
        """The nearest cluster of each point's type, or of any type where its own has none."""
        clusters = np.empty(len(points), np.int32)
        for code, rows in rows_by_code(types):
            own = self.type_of_cluster[self.cluster_of_prototype] == code
            own |= not own.any()
            found = nearest(points.take(rows, axis=0), self.prototypes[own])
            clusters[rows] = self.cluster_of_prototype[own][found]
        return clusters
