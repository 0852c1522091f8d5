"""Events in h5ad, h5mu and 10x h5 files. Of a CITE-seq file, only the proteins are read."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
from anndata.io import read_elem, sparse_dataset
from scipy import sparse

from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.formats.source import Source

PROTEIN_KEYS = ("protein_expression", "protein_counts", "protein", "prot", "adt", "ADT")
ANTIBODY_TYPES = ("Antibody Capture", "ADT", "protein")
BLOCK = 20_000


def _rows(node: h5py.Group | h5py.Dataset, start: int, stop: int) -> Any:
    if isinstance(node, h5py.Dataset):
        return node[start:stop]
    if "barcodes" not in node:
        return sparse_dataset(node)[start:stop]
    pointers = node["indptr"][start : stop + 1]  # 10x stores a column per cell.
    entries = slice(pointers[0], pointers[-1])
    parts = (node["data"][entries], node["indices"][entries], pointers - pointers[0])
    return sparse.csr_array(parts, shape=(stop - start, node["shape"][0]))


def _reader(path: Path, key: str, columns: np.ndarray) -> Callable[[int, int], np.ndarray]:
    def read(start: int, stop: int) -> np.ndarray:
        values = np.empty((stop - start, len(columns)), np.float32)
        with h5py.File(path) as file:
            for first in range(start, stop, BLOCK):
                block = _rows(file[key], first, min(first + BLOCK, stop))[:, columns]
                dense = block.toarray() if sparse.issparse(block) else block
                values[first - start : first - start + BLOCK] = dense
        return values

    return read


def _proteins(path: Path, names: Any, cells: int, read: Callable[[int, int], np.ndarray]) -> Source:
    names = list(map(str, names))
    return Source(path, names, names, cells, read, is_sequenced=True)


def _open_anndata(path: Path, group: h5py.Group) -> Source:
    obs = group["obs"]
    cells = len(read_elem(obs[obs.attrs["_index"]]))
    if key := next((key for key in PROTEIN_KEYS if f"obsm/{key}" in group), None):
        table = read_elem(group[f"obsm/{key}"])
        if not isinstance(table, pd.DataFrame):
            if "uns/protein_names" not in group:
                raise WorkflowError(f"{path}: obsm['{key}'] has no names. Store a DataFrame there.")
            dense = table.toarray() if sparse.issparse(table) else table
            table = pd.DataFrame(dense, columns=read_elem(group["uns/protein_names"]))
        values = np.ascontiguousarray(table.to_numpy(np.float32))
        return _proteins(path, table.columns, cells, lambda start, stop: values[start:stop].copy())

    var = read_elem(group["var"])
    is_antibody = var.filter(["feature_types", "feature_type"]).isin(ANTIBODY_TYPES).any(axis=1)
    columns = np.flatnonzero(is_antibody) if is_antibody.any() else np.arange(len(var))
    read = _reader(path, group["X"].name, columns)
    if is_antibody.any() or group.name != "/":
        return _proteins(path, var.index[columns], cells, read)
    # As `read_fcs` and readfcs name them.
    detectors = list(map(str, var.get("channel", var.index)))
    stains = ["" if pd.isna(name) else str(name) for name in var.get("marker", var.index)]
    keywords = read_elem(group["uns/keywords"]) if "uns/keywords" in group else {}
    return Source(path, detectors, stains, cells, read, keywords)


def open_hdf5(path: Path) -> Source:
    try:
        with h5py.File(path) as file:
            if "matrix/features" in file:
                features = file["matrix/features"]
                kinds = features["feature_type"].asstr()[()]
                if len(columns := np.flatnonzero(np.isin(kinds, ANTIBODY_TYPES))):
                    names, cells = features["name"].asstr()[()], len(file["matrix/barcodes"])
                    return _proteins(path, names[columns], cells, _reader(path, "matrix", columns))
            elif "mod" not in file:
                return _open_anndata(path, file)
            for key in file.get("mod", []):
                if key.lower() in PROTEIN_KEYS:
                    return _open_anndata(path, file["mod"][key])
    except (OSError, KeyError) as error:
        raise WorkflowError(f"{path} is not a whole h5ad, h5mu or 10x h5 file: {error}") from None
    raise WorkflowError(f"{path} has no 'Antibody Capture' features and no modality 'prot'.")
