"""Write one sample's h5ad piece by piece, so that memory does not grow with its events."""

from pathlib import Path
from types import TracebackType
from typing import Self

import h5py
import numpy as np
import pandas as pd
from anndata.io import write_elem


def _mark(element: h5py.HLObject, kind: str, version: str) -> None:
    element.attrs.update({"encoding-type": kind, "encoding-version": version})


class SampleFile:
    """Follows AnnData's on-disk format. `append` every piece in order, inside a `with` block."""

    def __init__(self, path: Path, name: str, n_events: int, var: pd.DataFrame) -> None:
        self.file, self.name, self.n_events, self.written = h5py.File(path, "w"), name, n_events, 0
        _mark(self.file, "anndata", "0.1.0")
        write_elem(self.file, "var", var)
        for group in ("layers", "obsm", "obsp", "varm", "varp", "uns"):
            write_elem(self.file, group, {})

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, trace: TracebackType | None) -> None:
        self.file.close()

    def _put(self, key: str, values: np.ndarray, kind: str = "array") -> None:
        if key not in self.file:
            shape = (self.n_events, *values.shape[1:])
            _mark(self.file.create_dataset(key, shape, values.dtype), kind, "0.2.0")
        self.file[key][self.written : self.written + len(values)] = values

    def _start_obs(self, obs: pd.DataFrame) -> None:
        group = self.file.create_group("obs")
        _mark(group, "dataframe", "0.2.0")
        group.attrs.update({"_index": "_index", "column-order": list(obs.columns)})
        for name, column in obs.select_dtypes("category").items():
            write_elem(group, name, column.array[:0])
            del group[name]["codes"]

    def append(self, arrays: dict[str, np.ndarray], obs: pd.DataFrame, event: np.ndarray) -> None:
        """`arrays` are keyed by their path in the file, such as `X` or `layers/corrected`."""
        if "obs" not in self.file:
            self._start_obs(obs)
        for key, values in arrays.items():
            self._put(key, values)
        for name, column in obs.items():
            if isinstance(column.dtype, pd.CategoricalDtype):
                self._put(f"obs/{name}/codes", column.array.codes)
            else:
                self._put(f"obs/{name}", column.to_numpy())
        # One format call for all names is twice as fast as one each.
        template = f"{self.name.replace('%', '%%')}:%d\0".encode() * len(event)
        names = (template % tuple(event.tolist())).split(b"\0")[:-1]
        self._put("obs/_index", np.array(names, h5py.string_dtype()), "string-array")
        self.written += len(obs)
