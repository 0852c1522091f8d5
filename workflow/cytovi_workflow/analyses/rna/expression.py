"""The measured RNA of the CITE-seq samples, normalised and cut to its variable genes."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
from anndata import AnnData

from cytovi_workflow.analyses.rna.genes import present
from cytovi_workflow.analyses.rna.reading import read_rna
from cytovi_workflow.core.errors import WorkflowError

COUNTS = "counts"
LIBRARY_SIZE = 10_000
MEAN_BINS = 20
MIN_CELLS = 10


def _normalised(path: Path, rows: np.ndarray | slice) -> AnnData:
    """Counts become log(1 + counts per 10,000). Other values are taken to be normalised already."""
    rna = read_rna(path)
    values = rna.X[rows]
    cells = AnnData(values, var=pd.DataFrame(index=rna.var_names))
    if (values.data >= 0).all() and (values.data == values.data.round()).all():
        cells.layers[COUNTS] = values
        depth = np.asarray(values.sum(axis=1)).clip(1)
        cells.X = values.multiply(LIBRARY_SIZE / depth).tocsr().log1p()
    return cells


def _sums(cells: AnnData) -> pd.DataFrame:
    values = cells.X.astype(float)
    sums = {"sum": values, "squares": values.power(2), "detected": values != 0}
    table = {name: np.ravel(matrix.sum(axis=0)) for name, matrix in sums.items()}
    return pd.DataFrame(table | {"cells": cells.n_obs}, cells.var_names)


def variable_genes(sums: pd.DataFrame, count: int) -> pd.Index:
    """The genes whose dispersion stands out most among genes of a similar mean."""
    if len(sums) <= count:
        return sums.index
    mean = sums["sum"] / sums["cells"]
    variance = sums["squares"] / sums["cells"] - mean**2
    dispersion = (variance / mean.abs().clip(1e-9)).where(sums["detected"] >= MIN_CELLS)
    peers = dispersion.groupby(mean.rank(method="first") * MEAN_BINS // (len(mean) + 1))
    score = (dispersion - peers.transform("mean")) / peers.transform("std")
    return score.fillna(-np.inf).nlargest(count).index


def load_rna(
    files: Sequence[Path],
    rows: Sequence[np.ndarray | slice],
    count: int,
    wanted: Iterable[str] = (),
) -> AnnData:
    """The given rows of each file in turn, in `count` variable genes and those `wanted`.

    Files are read twice, so that only one is ever held with all its genes.
    """
    sums = [_sums(_normalised(path, own)) for path, own in zip(files, rows, strict=True)]
    shared = sum(sums[1:], sums[0]).dropna()
    if shared.empty:
        raise WorkflowError("The CITE-seq samples share no gene name. Do some hold gene IDs?")
    kept = variable_genes(shared, count).union(list(present(wanted, shared.index).values()))
    parts = [_normalised(path, own)[:, kept].copy() for path, own in zip(files, rows, strict=True)]
    if len({COUNTS in part.layers for part in parts}) > 1:
        raise WorkflowError(
            "Some CITE-seq samples hold RNA counts and others normalised values, which cannot be "
            "averaged. Give counts for all."
        )
    return anndata.concat(parts, index_unique="-")
