"""Exact neighbours, and the graphs that the integration metrics build from them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.neighbors import NearestNeighbors


class Neighbours(NamedTuple):
    """Each cell's nearest cells in order, itself first."""

    distances: np.ndarray
    indices: np.ndarray

    def first(self, count: int) -> "Neighbours":
        return Neighbours(self.distances[:, :count], self.indices[:, :count])

    def matrix(self, weights: np.ndarray) -> sparse.csr_array:
        cells, count = self.indices.shape
        starts = np.arange(cells + 1) * count
        return sparse.csr_array((weights.flatten(), self.indices.flatten(), starts), (cells, cells))


def exact_neighbours(points: np.ndarray, count: int) -> Neighbours:
    search = NearestNeighbors(n_neighbors=min(count, len(points)) - 1, algorithm="brute")
    distances, indices = search.fit(points).kneighbors()
    itself = np.arange(len(points))
    return Neighbours(np.c_[np.zeros(len(points)), distances], np.c_[itself, indices])


def calibrated_kernel(
    gaps: np.ndarray, measure: Callable[[np.ndarray], np.ndarray], target: float
) -> np.ndarray:
    """exp(-rate * gaps), each row's rate bisected until `measure`, which falls, meets `target`."""
    gaps = (gaps / np.maximum(gaps.mean(axis=1, keepdims=True), 1e-30)).astype(np.float32)
    log_rate, step = np.zeros((len(gaps), 1), dtype=np.float32), np.float32(4)
    for _ in range(18):
        # The floor keeps clear of denormal numbers, which are slow.
        kernel = np.exp(np.maximum(-np.exp(log_rate) * gaps, -60))
        log_rate += np.where(measure(kernel) > target, step, -step)[:, None]
        step /= 2
    return kernel


def connectivities(neighbours: Neighbours) -> sparse.csr_array:
    """UMAP's fuzzy graph (McInnes et al. 2018)."""
    others = Neighbours(neighbours.distances[:, 1:], neighbours.indices[:, 1:])
    nearest = np.where(others.distances > 0, others.distances, np.inf).min(axis=1, keepdims=True)
    weights = calibrated_kernel(
        np.maximum(others.distances - nearest, 0),
        lambda kernel: kernel.sum(axis=1),
        np.log2(neighbours.indices.shape[1]),
    )
    directed = others.matrix(weights.astype(float))
    return (directed + directed.T - directed * directed.T).tocsr()
