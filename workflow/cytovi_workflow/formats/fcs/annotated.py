"""An FCS file as AnnData, laid out as readfcs and pytometry do."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import anndata
import numpy as np
import pandas as pd

from cytovi_workflow.core.hdf5_names import hdf5_name
from cytovi_workflow.formats.fcs.read import FcsFile
from cytovi_workflow.formats.fcs.spillover import parse_spillover


def _var(file: FcsFile, meta: dict[str, Any]) -> pd.DataFrame:
    numbers = [str(n + 1) for n in range(len(file.parameters))]
    columns = {
        "n": numbers,
        "channel": [channel.detector for channel in file.parameters],
        "marker": [channel.stain for channel in file.parameters],
    }
    for key in meta:
        if found := re.fullmatch(r"p\d+([^ns\W\d])", key):
            letter = found[1]
            columns[f"Pn{letter.upper()}"] = [meta.get(f"p{n}{letter}", "") for n in numbers]
    names = pd.Index([channel.stain or channel.detector for channel in file.parameters])
    return pd.DataFrame(columns, anndata.utils.make_index_unique(names))


def _spill(meta: dict[str, Any], var: pd.DataFrame) -> pd.DataFrame | None:
    """The matrix under the names of `var`, as `pytometry.pp.compensate` takes it."""
    names = dict(zip(var["channel"], map(hdf5_name, var.index), strict=True))
    for key in ("spill", "spillover"):
        with suppress(ValueError):
            if found := parse_spillover(meta.get(key, ""), list(var["channel"])):
                labels = pd.Index([names.get(name, hdf5_name(name)) for name in found[0]])
                if labels.is_unique:
                    return pd.DataFrame(found[1], labels, labels)
    return None


def to_anndata(path: Path, decode: bool, dataset: int) -> anndata.AnnData:
    file = FcsFile(path, dataset)
    keywords = {hdf5_name(key): value for key, value in file.keywords.items()}
    meta: dict[str, Any] = {key.removeprefix("$").lower(): text for key, text in keywords.items()}
    var = _var(file, meta)
    if (spill := _spill(meta, var)) is not None:
        meta["spill"] = spill
    values: np.ndarray = file.read(0, file.n_events, decode=decode)
    uns = {"keywords": keywords, "meta": meta, "decoded": decode}
    return anndata.AnnData(values, var=var, uns=uns)
