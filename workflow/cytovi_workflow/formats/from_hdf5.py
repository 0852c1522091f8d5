"""Events in h5ad, h5mu and 10x h5 files."""

from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from anndata.io import read_elem, sparse_dataset
from scipy import sparse

from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.formats.from_anndata import (
    ANTIBODY_TYPES,
    PROTEIN_KEYS,
    proteins,
    reader,
    source_of_parts,
)
from cytovi_workflow.formats.source import Source


def _rows(path: Path, key: str, start: int, stop: int) -> Any:
    with h5py.File(path) as file:
        node = file[key]
        if isinstance(node, h5py.Dataset):
            return node[start:stop]
        if "barcodes" not in node:
            return sparse_dataset(node)[start:stop]
        pointers = node["indptr"][start : stop + 1]  # 10x stores a column per cell.
        entries = slice(pointers[0], pointers[-1])
        parts = (node["data"][entries], node["indices"][entries], pointers - pointers[0])
        return sparse.csr_array(parts, shape=(stop - start, node["shape"][0]))


def _open_anndata(path: Path, group: h5py.Group) -> Source:
    def element(key: str) -> Any:
        return read_elem(group[key]) if key in group else None

    names = group["obs"][group["obs"].attrs["_index"]]
    cells = len(names if isinstance(names, h5py.Dataset) else read_elem(names))
    rows = partial(_rows, path, f"{group.name.rstrip('/')}/X")
    layers = list(group.get("layers", []))
    return source_of_parts(path, element, rows, cells, layers, is_protein=group.name != "/")


def open_hdf5(path: Path) -> Source:
    try:
        with h5py.File(path) as file:
            if "matrix/features" in file:
                features = file["matrix/features"]
                kinds = features["feature_type"].asstr()[()]
                if len(columns := np.flatnonzero(np.isin(kinds, ANTIBODY_TYPES))):
                    names, cells = features["name"].asstr()[()], len(file["matrix/barcodes"])
                    read = reader(partial(_rows, path, "matrix"), columns)
                    return proteins(path, names[columns], cells, read)
            elif "mod" not in file:
                return _open_anndata(path, file)
            for key in file.get("mod", []):
                if key.lower() in PROTEIN_KEYS:
                    return _open_anndata(path, file["mod"][key])
    except (OSError, KeyError) as error:
        raise WorkflowError(f"{path} is not a whole h5ad, h5mu or 10x h5 file: {error}") from None
    raise WorkflowError(f"{path} has no 'Antibody Capture' features and no modality 'prot'.")
