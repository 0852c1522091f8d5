"""The two halves of a CITE-seq file: h5ad, h5mu or 10x h5."""

from pathlib import Path

import h5py
import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.io import read_elem
from anndata.utils import make_index_unique
from scipy import sparse

from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.formats.from_hdf5 import PROTEIN_KEYS, open_hdf5

RNA_MODALITIES = ("rna", "gex", "gene expression")
RNA_TYPES = ("Gene Expression", "GEX", "RNA", "rna")


def read_proteins(path: Path) -> pd.DataFrame:
    source = open_hdf5(path)
    return pd.DataFrame(source.read(0, source.n_events), columns=source.detectors)


def _from_10x(matrix: h5py.Group) -> AnnData:
    parts = tuple(matrix[name][()] for name in ("data", "indices", "indptr"))
    names, kinds = (matrix["features"][key].asstr()[()] for key in ("name", "feature_type"))
    values = sparse.csr_matrix(parts, shape=tuple(matrix["shape"][()][::-1]))
    return _genes(values, pd.DataFrame({"feature_type": kinds}, names))


def _genes(values: np.ndarray | sparse.spmatrix, var: pd.DataFrame) -> AnnData:
    kinds = var.filter(["feature_types", "feature_type"])
    is_gene = kinds.isin(RNA_TYPES).all(axis=1).to_numpy()
    names = make_index_unique(var.index[is_gene].astype(str))
    return AnnData(
        sparse.csr_matrix(values, dtype=np.float32)[:, is_gene], var=pd.DataFrame(index=names)
    )


def _from_anndata(group: h5py.Group) -> AnnData:
    """Counts if they are kept in a layer, and `raw` if X was scaled."""
    key = next((key for key in ("layers/counts", "X") if key in group), None)
    if key is None:
        return AnnData()
    rna = _genes(read_elem(group[key]), read_elem(group["var"]))
    return _from_anndata(group["raw"]) if "raw/X" in group and (rna.X.data < 0).any() else rna


def _from_mudata(path: Path, modalities: h5py.Group) -> AnnData:
    """Each modality has its own cells. Events are the rows of the proteins', so follow those."""
    groups = {name.lower(): group for name, group in modalities.items()}
    rna, proteins = (
        next((group for name, group in groups.items() if name in names), None)
        for names in (RNA_MODALITIES, PROTEIN_KEYS)
    )
    if rna is None or proteins is None:
        return AnnData()
    own, wanted = (read_elem(group["obs"]).index for group in (rna, proteins))
    if own.equals(wanted):
        return _from_anndata(rna)
    if own.has_duplicates or not wanted.isin(own).all():
        raise WorkflowError(
            f"{path}: not every cell with proteins has one row of RNA. Keep the cells that have "
            "both, as muon.pp.intersect_obs does."
        )
    return _from_anndata(rna)[own.get_indexer(wanted)].copy()


def read_rna(path: Path) -> AnnData:
    """Cells by genes, sparse, with the rows of `read_proteins`."""
    is_sequenced = open_hdf5(path).is_sequenced
    with h5py.File(path) as file:
        if "matrix/features" in file:
            rna = _from_10x(file["matrix"])
        else:
            rna = _from_mudata(path, file["mod"]) if "mod" in file else _from_anndata(file)
    if not is_sequenced or not rna.n_vars:
        raise WorkflowError(
            f"{path} does not hold both RNA and proteins. If it is not CITE-seq, name its "
            "technology in the sample sheet's `technology` column."
        )
    return rna
