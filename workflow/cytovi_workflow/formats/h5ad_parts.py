"""Only what a step needs of an AnnData file: each layer is as large as X."""

from pathlib import Path

import h5py
from anndata import AnnData
from anndata.io import read_elem


def read_parts(path: Path, *parts: str) -> list:
    """Such as `obs` or `obsm/X_umap`."""
    with h5py.File(path) as file:
        return [read_elem(file[part]) for part in parts]


def read_with_layers(path: Path, *layers: str) -> AnnData:
    """All but the other layers."""
    slots = ["X", "obs", "var", "obsm", "uns"]
    found = read_parts(path, *(f"layers/{name}" for name in layers))
    return AnnData(
        **dict(zip(slots, read_parts(path, *slots), strict=True)),
        layers=dict(zip(layers, found, strict=True)),
    )
