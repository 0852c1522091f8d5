"""Write one sample's h5ad piece by piece, so that memory does not grow with its events."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import h5py
import numpy as np
import pandas as pd
from anndata.io import write_elem

from cytovi_workflow.core import keys
from cytovi_workflow.formats.packed import Packed, create_for, pack, put, put_whole

INDEX, IMPUTED = "_index", f"layers/{keys.IMPUTED}"


class Column(NamedTuple):
    """Of `obs`: a value for each event or one for all; with `categories`, codes."""

    values: np.ndarray
    categories: Sequence[str] | None = None


class Piece(NamedTuple):
    """Some events, ready for the file."""

    chunks: dict[str, Packed]
    """By their path in the file."""
    categories: dict[str, list[str]]
    events: np.ndarray


def _mark(element: h5py.HLObject, kind: str, version: str = "0.2.0") -> None:
    element.attrs.update({"encoding-type": kind, "encoding-version": version})


def piece_of(arrays: Mapping[str, np.ndarray], obs: pd.DataFrame, rows: int) -> Piece:
    """`arrays` are keyed by their path in the file. Every piece but the last has `rows` events."""
    stored, categories = dict(arrays), {}
    for name, column in obs.items():
        if isinstance(column.dtype, pd.CategoricalDtype):
            stored[f"obs/{name}/codes"] = column.array.codes
            categories[str(name)] = list(column.array.categories)
        else:
            stored[f"obs/{name}"] = column.to_numpy()
    chunks = {key: pack(values, rows) for key, values in stored.items()}
    return Piece(chunks, categories, stored[f"obs/{keys.EVENT}"])


def _categorical(obs: h5py.Group, name: str, categories: Sequence[str]) -> h5py.Group:
    group = obs.require_group(name)
    _mark(group, "categorical")
    group.attrs["ordered"] = False
    texts = np.array(categories, h5py.string_dtype())
    _mark(group.create_dataset("categories", data=texts), "string-array")
    return group


def set_column(obs: h5py.Group, name: str, column: Column) -> None:
    """One value for all events is HDF5's fill value, which takes neither room nor time."""
    obs.pop(name, None)
    group, key = (obs, name)
    if column.categories is not None:
        group, key = _categorical(obs, name, column.categories), "codes"
    values = column.values
    if values.ndim:
        _mark(put_whole(group, key, values), "array")
    else:
        _mark(group.create_dataset(key, obs[INDEX].shape, values.dtype, fillvalue=values), "array")


class SampleFile:
    """Follows AnnData's format on disk. `append` every piece in order, then `finish`."""

    def __init__(self, file: h5py.File, sample: str, n_events: int) -> None:
        self.file, self.sample, self.n_events, self.written = file, sample, n_events, 0
        self.datasets: dict[str, h5py.Dataset] = {}
        _mark(file, "anndata", "0.1.0")
        for group in ("layers", "obsm", "obsp", "varm", "varp", "uns"):
            _mark(file.create_group(group), "dict", "0.1.0")

    def _start(self, piece: Piece) -> None:
        for key, chunk in piece.chunks.items():
            self.datasets[key] = create_for(self.file, key, self.n_events, chunk)
            _mark(self.datasets[key], "array")
        _mark(obs := self.file["obs"], "dataframe")
        columns = [key.split("/")[1] for key in piece.chunks if key.startswith("obs/")]
        obs.attrs.update({INDEX: INDEX, "column-order": columns})
        # The format wants strings of any length, of which HDF5 compresses only the addresses.
        small = {"chunks": chunk.shape[:1], "compression": 1} if self.n_events else {}
        self.names = obs.create_dataset(INDEX, (self.n_events,), h5py.string_dtype(), **small)
        _mark(self.names, "string-array")
        for name, categories in piece.categories.items():
            _categorical(obs, name, categories)

    def append(self, piece: Piece) -> None:
        if not self.datasets:
            self._start(piece)
        for key, chunk in piece.chunks.items():
            put(self.datasets[key], self.written, chunk)
        # One format call for all names is twice as fast as one each.
        template = f"{self.sample.replace('%', '%%')}:%d\0".encode() * len(piece.events)
        names = (template % tuple(piece.events.tolist())).split(b"\0")[:-1]
        self.names[self.written : self.written + len(names)] = np.array(names, self.names.dtype)
        self.written += len(names)

    def finish(self, var: pd.DataFrame) -> None:
        """X is the measured columns of `imputed`, and a missing `corrected` is all of them."""
        write_elem(self.file, "var", var)
        imputed, measured = self.datasets[IMPUTED], var[keys.MEASURED].to_numpy()
        if keys.CORRECTED not in self.file["layers"]:
            self.file["layers"][keys.CORRECTED] = imputed
        if measured.all() or not self.n_events:
            self.file["X"] = imputed
            return
        view = h5py.VirtualLayout(imputed.shape, imputed.dtype)
        source = h5py.VirtualSource(".", IMPUTED, imputed.shape)
        for start, end in np.flatnonzero(np.diff(measured, prepend=0, append=0)).reshape(-1, 2):
            view[:, start:end] = source[:, start:end]
        _mark(self.file.create_virtual_dataset("X", view, fillvalue=np.nan), "array")
