"""Nearest neighbours, in time linear in the queries."""

import faiss
import numpy as np
import pandas as pd

EXACT_UP_TO = 2000
POINTS_PER_REGION = 64
FEWEST_CANDIDATES = 1024
CANDIDATES_PER_NEIGHBOUR = 32

# By default faiss takes a few hundred queries one by one, at a third of a matrix product's speed.
faiss.cvar.distance_compute_blas_threshold = 1


class NeighbourIndex:
    """Exact for few points or on request. Else a k-means region's queries share its candidates.

    That makes the search a matrix product, three times as fast as faiss's inverted lists.
    """

    def __init__(self, points: np.ndarray, seed: int = 0, *, exact: bool = False) -> None:
        # Distances from matrix products lose their digits far from the origin.
        self._origin = np.median(points, axis=0).astype(np.float32)
        self._points = self._centred(points)
        self._candidates: dict[int, np.ndarray] = {}
        count, size = points.shape
        self._regions = None
        if count > EXACT_UP_TO and not exact:
            regions = min(count // POINTS_PER_REGION, 2 * int(count**0.5))
            self._regions = faiss.Kmeans(size, regions, niter=6, seed=seed)
            self._regions.train(self._points)

    def _centred(self, points: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(points - self._origin, dtype=np.float32)

    def _candidates_of(self, regions: faiss.Kmeans, k: int) -> np.ndarray:
        """Per region, the points for which its centre is least further than their own."""
        wanted = max(FEWEST_CANDIDATES, CANDIDATES_PER_NEIGHBOUR * k)
        size = min(len(self._points), max(wanted, 8 * len(self._points) // regions.k))
        if size not in self._candidates:
            own = regions.assign(self._points)[0] - np.square(self._points).sum(axis=1)
            points = np.column_stack([2 * self._points, own])
            centres = np.pad(regions.centroids, [(0, 0), (0, 1)], constant_values=1)
            self._candidates[size] = faiss.knn(centres, points, size, faiss.METRIC_INNER_PRODUCT)[1]
        return self._candidates[size]

    def search(self, queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Distances and indices of the `k` nearest points, nearest first."""
        queries, k = self._centred(queries), min(k, len(self._points))
        if self._regions is None:
            squares, indices = faiss.knn(queries, self._points, k)
        else:
            squares = np.empty((len(queries), k), dtype=np.float32)
            indices = np.empty((len(queries), k), dtype=np.int64)
            candidates = self._candidates_of(self._regions, k)
            region = pd.Series(self._regions.assign(queries)[1])
            for code, rows in region.groupby(region).indices.items():
                own = candidates[code]
                squares[rows], found = faiss.knn(queries[rows], self._points.take(own, axis=0), k)
                indices[rows] = own[found]
        return np.sqrt(squares.clip(0)), indices

    def search_own(self, k: int) -> tuple[np.ndarray, np.ndarray]:
        """As `search`, for each of the points themselves, among the others."""
        distances, indices = self.search(self._points + self._origin, k + 1)
        # Among identical points, a point need not be its own first neighbour.
        itself = indices == np.arange(len(indices))[:, None]
        others = np.argsort(itself, axis=1, stable=True)[:, :-1]
        return np.take_along_axis(distances, others, 1), np.take_along_axis(indices, others, 1)


def nearest(queries: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Each query's nearest of a few hundred centres."""
    closeness = queries @ centres.T
    closeness -= np.square(centres).sum(axis=1) / 2
    return closeness.argmax(axis=1)


def vote(codes: np.ndarray, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The commonest of the neighbours' codes, and its share. Ties go to the nearer neighbour."""
    votes = codes.astype(np.int32)[indices]
    winner, share = votes[:, 0].copy(), (votes == votes[:, :1]).mean(axis=1, dtype=np.float32)
    split = np.flatnonzero(share <= 0.5)
    support = (votes[split, :, None] == votes[split, None, :]).mean(axis=2, dtype=np.float32)
    winner[split], share[split] = votes[split, support.argmax(axis=1)], support.max(axis=1)
    return winner, share
