"""The measured RNA of the CITE-seq samples, normalised and cut to its variable genes."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import scanpy as sc
from anndata import AnnData

from cytovi_workflow.analyses.rna.genes import present
from cytovi_workflow.analyses.rna.reading import read_rna
from cytovi_workflow.core.errors import WorkflowError

COUNTS = "counts"
LIBRARY_SIZE = 10_000
SAMPLED_CELLS = 30_000
MIN_CELLS = 10


def _normalised(path: Path, rows: np.ndarray | slice) -> AnnData:
    """Counts become log(1 + counts per 10,000). Other values are taken to be normalised already."""
    rna = read_rna(path)
    values = rna.X[rows]
    cells = AnnData(values, var=pd.DataFrame(index=rna.var_names))
    if (values.data >= 0).all() and (values.data == values.data.round()).all():
        cells.layers[COUNTS] = values
        # scanpy's normalize_total would first compile for seconds.
        depth = np.asarray(values.sum(axis=1)).clip(1)
        cells.X = values.multiply(LIBRARY_SIZE / depth).tocsr().log1p()
    return cells


def _variable_genes(cells: AnnData, count: int) -> pd.Index:
    if cells.n_vars <= count or not count:
        return cells.var_names[:count]
    detected = cells[:, cells.X.getnnz(axis=0) >= MIN_CELLS].copy()
    if detected.n_vars <= count:
        return detected.var_names
    # Unlike the default flavour, this one does not assume that the values are logarithms.
    table = sc.pp.highly_variable_genes(detected, flavor="cell_ranger", inplace=False)
    return table["dispersions_norm"].set_axis(detected.var_names).nlargest(count).index


def load_rna(
    files: Sequence[Path],
    rows: Sequence[np.ndarray | slice],
    count: int,
    wanted: Iterable[str] = (),
) -> AnnData:
    """The given rows of each file in turn, in `count` variable genes and those `wanted`.

    Files are read twice, so that only one is ever held whole.
    """
    share = SAMPLED_CELLS // len(files)
    whole = (_normalised(path, own) for path, own in zip(files, rows, strict=True))
    drawn = [cells[:: 1 + cells.n_obs // share].copy() for cells in whole]
    shared = anndata.concat(drawn, index_unique="-")
    if not shared.n_vars:
        raise WorkflowError("The CITE-seq samples share no gene name. Do some hold gene IDs?")
    kept = _variable_genes(shared, count).union(list(present(wanted, shared.var_names).values()))
    parts = [_normalised(path, own)[:, kept].copy() for path, own in zip(files, rows, strict=True)]
    if len({COUNTS in part.layers for part in parts}) > 1:
        raise WorkflowError(
            "Some CITE-seq samples hold RNA counts and others normalised values, which cannot be "
            "averaged. Give counts for all."
        )
    return anndata.concat(parts, index_unique="-")
