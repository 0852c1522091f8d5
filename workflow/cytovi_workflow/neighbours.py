"""Nearest neighbours, in time linear in the queries."""

import faiss
import numpy as np

EXACT_UP_TO = 2000
POINTS_PER_LIST = 64
LISTS_SEARCHED = 8


class NeighbourIndex:
    """Exact for few points; otherwise a query searches only the nearest lists of points."""

    def __init__(self, points: np.ndarray, seed: int = 0) -> None:
        points = np.ascontiguousarray(points, dtype=np.float32)
        count, size = points.shape
        if count <= EXACT_UP_TO:
            self._index = faiss.IndexFlatL2(size)
        else:
            lists = min(count // POINTS_PER_LIST, 2 * int(count**0.5))
            self._index = faiss.index_factory(size, f"IVF{lists},Flat")
            self._index.cp.seed, self._index.nprobe = seed, LISTS_SEARCHED
            self._index.train(points)
        self._index.add(points)

    def search(self, queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Distances and indices of the `k` nearest points, nearest first."""
        queries = np.ascontiguousarray(queries, dtype=np.float32)
        k = min(k, self._index.ntotal)
        squares, indices = self._index.search(queries, k)
        if (short := indices[:, -1] < 0).any():
            everywhere = faiss.SearchParametersIVF(nprobe=self._index.nlist)
            squares[short], indices[short] = self._index.search(
                queries[short], k, params=everywhere
            )
        return np.sqrt(squares.clip(0)), indices


def vote(codes: np.ndarray, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The commonest of the neighbours' codes, and its share. Ties go to the nearer neighbour."""
    votes = codes.astype(np.int32)[indices]
    winner, share = votes[:, 0].copy(), (votes == votes[:, :1]).mean(axis=1, dtype=np.float32)
    split = np.flatnonzero(share <= 0.5)
    support = (votes[split, :, None] == votes[split, None, :]).mean(axis=2, dtype=np.float32)
    winner[split], share[split] = votes[split, support.argmax(axis=1)], support.max(axis=1)
    return winner, share
