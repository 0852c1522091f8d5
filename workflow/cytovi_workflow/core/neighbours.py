"""Nearest neighbours, in time linear in the queries."""

from collections.abc import Iterator
from functools import cached_property

import faiss
import numpy as np

EXACT_UP_TO = 2000
POINTS_PER_REGION = 64
FEWEST_CANDIDATES = 1024
CANDIDATES_PER_NEIGHBOUR = 32
CANDIDATES_FOR_ONE = 384
PAIRS_IN_CACHE = 150_000

# By default faiss takes a few hundred queries one by one, at a third of a matrix product's speed.
faiss.cvar.distance_compute_blas_threshold = 1


def k_means(
    points: np.ndarray, count: int, rounds: int, seed: int, points_per_centre: int = 256
) -> np.ndarray:
    """The centres, fitted to a draw of at most `points_per_centre` points for each."""
    sizes = {"min_points_per_centroid": 1, "max_points_per_centroid": points_per_centre}
    means = faiss.Kmeans(points.shape[1], count, niter=rounds, seed=seed, **sizes)
    means.train(np.ascontiguousarray(points, np.float32))
    return means.centroids


def _lifted(points: np.ndarray, last: np.ndarray | float) -> np.ndarray:
    lifted = np.empty((len(points), points.shape[1] + 1), np.float32)
    lifted[:, :-1], lifted[:, -1] = points, last
    return lifted


def _as_targets(centres: np.ndarray) -> np.ndarray:
    """A query's product with these, once it has a last coordinate of 1, rises with closeness."""
    return _lifted(centres, np.square(centres).sum(axis=1) / -2)


def _closest(lifted: np.ndarray, targets: np.ndarray) -> np.ndarray:
    found, size = np.empty(len(lifted), np.intp), max(16, PAIRS_IN_CACHE // len(targets))
    for start in range(0, len(lifted), size):
        (lifted[start : start + size] @ targets.T).argmax(axis=1, out=found[start : start + size])
    return found


def nearest(queries: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Each query's nearest of some hundred centres."""
    return _closest(_lifted(queries, 1), _as_targets(centres))


def rows_by_code(codes: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each code that occurs, with its rows. Codes below 65,536 sort by radix."""
    sizes = np.bincount(codes)
    order = np.argsort(codes.astype(np.min_scalar_type(len(sizes))), stable=True)
    ends = np.cumsum(sizes).tolist()
    for code in np.flatnonzero(sizes).tolist():
        yield code, order[ends[code - 1] if code else 0 : ends[code]]


class NeighbourIndex:
    """Exact for few points or on request. Else a k-means region's queries share its candidates.

    That makes the search a matrix product, three times as fast as faiss's inverted lists.
    """

    def __init__(self, points: np.ndarray, seed: int = 0, *, exact: bool = False) -> None:
        # Distances from matrix products lose their digits far from the origin.
        self._origin = np.median(points, axis=0).astype(np.float32)
        self._points = self._centred(points)
        self._candidates: dict[int, np.ndarray] = {}
        count = len(points)
        self._regions = None
        if count > EXACT_UP_TO and not exact:
            regions = min(count // POINTS_PER_REGION, 2 * int(count**0.5))
            self._regions = k_means(self._points, regions, 6, seed)
            self._per_region = count // regions

    def _centred(self, points: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(points - self._origin, dtype=np.float32)

    def _candidates_of(self, regions: np.ndarray, wanted: int) -> np.ndarray:
        """Per region, the points for which its centre is least further than their own."""
        size = min(len(self._points), wanted)
        if size not in self._candidates:
            homes = _as_targets(regions)[nearest(self._points, regions)]
            own = -np.einsum("pd,pd->p", _lifted(self._points, 1), homes)
            points, centres = _lifted(self._points, own), _lifted(regions, 1)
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
            wanted = max(FEWEST_CANDIDATES, CANDIDATES_PER_NEIGHBOUR * k, 8 * self._per_region)
            candidates = self._candidates_of(self._regions, wanted)
            for code, rows in rows_by_code(nearest(queries, self._regions)):
                own = candidates[code]
                squares[rows], found = faiss.knn(queries[rows], self._points.take(own, axis=0), k)
                indices[rows] = own[found]
        return np.sqrt(squares.clip(0)), indices

    @cached_property
    def _for_one(self) -> tuple[np.ndarray, np.ndarray]:
        """Per region, the candidates for a query's nearest point: by index, and as targets."""
        indices = np.arange(len(self._points))[None]
        if self._regions is not None:
            wanted = max(CANDIDATES_FOR_ONE, 4 * self._per_region)
            indices = self._candidates_of(self._regions, wanted)
        return indices, _as_targets(self._points)[indices]

    def nearest(self, queries: np.ndarray) -> np.ndarray:
        """The index of one near point, nearly always the nearest, in a fraction of the time."""
        lifted, (indices, targets) = _lifted(queries - self._origin, 1), self._for_one
        if self._regions is None:
            return _closest(lifted, targets[0])
        region = _closest(lifted, _as_targets(self._regions))
        found = np.empty_like(region)
        for code, rows in rows_by_code(region):
            found[rows] = _closest(lifted.take(rows, axis=0), targets[code])
        return indices[region, found]

    def search_own(self, k: int) -> tuple[np.ndarray, np.ndarray]:
        """As `search`, for each of the points themselves, among the others."""
        distances, indices = self.search(self._points + self._origin, k + 1)
        # Among identical points, a point need not be its own first neighbour.
        itself = indices == np.arange(len(indices))[:, None]
        others = np.argsort(itself, axis=1, stable=True)[:, :-1]
        return np.take_along_axis(distances, others, 1), np.take_along_axis(indices, others, 1)


def vote(codes: np.ndarray, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The commonest of the neighbours' codes, and its share. Ties go to the nearer neighbour."""
    votes = codes.astype(np.int32)[indices]
    winner, share = votes[:, 0].copy(), (votes == votes[:, :1]).mean(axis=1, dtype=np.float32)
    split = np.flatnonzero(share <= 0.5)
    support = (votes[split, :, None] == votes[split, None, :]).mean(axis=2, dtype=np.float32)
    winner[split], share[split] = votes[split, support.argmax(axis=1)], support.max(axis=1)
    return winner, share
