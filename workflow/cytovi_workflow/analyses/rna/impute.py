"""A cell's RNA as the mean of its CITE-seq neighbours': a sparse product, a chunk at a time."""

from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np
from anndata import AnnData
from scipy import sparse
from sklearn.utils.extmath import safe_sparse_dot

from cytovi_workflow.core import keys
from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.core.neighbours import NeighbourIndex

VALUES_PER_CHUNK = 8_000_000
TYPICAL_QUANTILE = 0.99


def neighbour_mean(expression: sparse.csr_matrix, neighbours: np.ndarray) -> np.ndarray:
    """For each row of `neighbours`, the mean of those rows of `expression`."""
    count, k = neighbours.shape
    weights = sparse.csr_matrix(
        (np.full(count * k, 1 / k, np.float32), neighbours.ravel(), np.arange(count + 1) * k),
        shape=(count, expression.shape[0]),
    )
    return safe_sparse_dot(weights, expression, dense_output=True)


class RnaImputer:
    def __init__(self, citeseq: AnnData, neighbours: int, seed: int) -> None:
        """`citeseq` holds normalised RNA as a sparse X, and the latent."""
        if citeseq.n_obs <= neighbours:
            raise WorkflowError(
                f"{citeseq.n_obs} CITE-seq cells are too few for rna.neighbours: {neighbours}."
            )
        self.citeseq, self.k = citeseq, neighbours
        self.index = NeighbourIndex(citeseq.obsm[keys.LATENT], seed)
        distances, self.held_out = self.index.search_own(neighbours)
        """Each CITE-seq cell's neighbours other than itself."""
        self.reach = np.quantile(distances.mean(axis=1), TYPICAL_QUANTILE)

    def neighbours(self, latent: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's neighbours, and their distance: above 1, farther than 99% of CITE-seq's."""
        distances, nearest = self.index.search(latent, self.k)
        return nearest, distances.mean(axis=1) / self.reach

    def match(self, cells: AnnData, itself: np.ndarray) -> np.ndarray:
        """Each cell's neighbours. One that is row `itself` of the CITE-seq cells keeps its RNA."""
        neighbours, distance = self.neighbours(cells.obsm[keys.LATENT])
        cells.obs["imputed"] = imputed = itself < 0
        cells.obs["distance"] = np.where(imputed, distance, 0)
        return np.where(imputed[:, None], neighbours, itself[:, None])

    def chunks(self, neighbours: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        size = max(1, VALUES_PER_CHUNK // self.citeseq.n_vars)
        for start in range(0, len(neighbours), size):
            rows = slice(start, min(start + size, len(neighbours)))
            yield rows, neighbour_mean(self.citeseq.X, neighbours[rows])

    def write(self, path: Path, cells: AnnData, neighbours: np.ndarray) -> None:
        """An h5ad file with the `obs` and `obsm` of `cells`, whose X is never whole in memory."""
        AnnData(obs=cells.obs, obsm=dict(cells.obsm), var=self.citeseq.var).write_h5ad(path)
        shape = (cells.n_obs, self.citeseq.n_vars)
        # Square blocks keep both one gene and one cell quick to read. Compression would halve the
        # file, and take ten times as long as all the rest.
        blocks = tuple(min(size, 250) for size in shape) if cells.n_obs else None
        with h5py.File(path, "a", rdcc_nbytes=4 * VALUES_PER_CHUNK) as file:
            matrix = file.create_dataset("X", shape, np.float32, chunks=blocks)
            matrix.attrs.update({"encoding-type": "array", "encoding-version": "0.2.0"})
            for rows, values in self.chunks(neighbours):
                matrix[rows] = values
