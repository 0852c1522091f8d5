"""Events in an AnnData, in memory or in a file. Of CITE-seq, only the proteins are read."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.core.hdf5_names import hdf5_name
from cytovi_workflow.formats.fcs.read import Parameter
from cytovi_workflow.formats.fcs.segments import FcsError, whole_number
from cytovi_workflow.formats.fcs.spillover import parse_spillover, spillover_text
from cytovi_workflow.formats.source import Source, ceilings_of

PROTEIN_KEYS = ("protein_expression", "protein_counts", "protein", "prot", "adt", "ADT")
ANTIBODY_TYPES = ("Antibody Capture", "ADT", "protein")
BLOCK = 20_000
LARGEST_TRANSFORMED = 20
OF_A_CHANNEL = re.compile(r"([$@]?P)(\d+)(\D.*)")
Element = Callable[[str], Any]
"""A part by its path, such as `var` or `uns/meta`; None if there is no such part."""
Rows = Callable[[int, int], Any]
"""A range of the rows of X, dense or sparse."""


def _dense(matrix: Any) -> Any:
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def reader(rows: Rows, columns: np.ndarray) -> Callable[[int, int], np.ndarray]:
    def read(start: int, stop: int) -> np.ndarray:
        values = np.empty((stop - start, len(columns)), np.float32)
        for first in range(start, stop, BLOCK):
            block = rows(first, min(first + BLOCK, stop))[:, columns]
            values[first - start : first - start + BLOCK] = _dense(block)
        return values

    return read


def proteins(path: Path, names: Any, cells: int, read: Callable[[int, int], np.ndarray]) -> Source:
    names = list(map(str, names))
    return Source(path, names, names, cells, read, is_sequenced=True)


def _keywords_of(meta: Mapping[str, Any]) -> dict[str, str]:
    """readfcs drops each keyword's `$`, and makes SPILL a table under the markers' names."""
    plain = {key.upper(): text.strip() for key, text in meta.items() if isinstance(text, str)}
    keywords = plain | {f"${key}": text for key, text in plain.items() if "SPILL" not in key}
    if "SPILLOVER" in keywords:
        keywords["$SPILLOVER"] = keywords.pop("SPILLOVER")
    if isinstance(spill := meta.get("spill"), pd.DataFrame):
        channels = _channels(keywords)
        detectors: list[str] = []
        for label in spill.columns:
            hits = [d for d, stain in channels if label in map(hdf5_name, (stain, d))]
            detectors.append(next((hit for hit in hits if hit not in detectors), label))
        keywords["SPILL"] = spillover_text(detectors, spill.to_numpy(float))
    return keywords


def _channels(keywords: Mapping[str, str]) -> list[tuple[str, str]]:
    """The detector and stain of each channel of the FCS file that the AnnData was read from."""
    numbers = range(1, min(whole_number(keywords.get("$PAR")), len(keywords)) + 1)
    return [(keywords.get(f"$P{n}N", ""), keywords.get(f"$P{n}S", "")) for n in numbers]


def _for_detectors(keywords: dict[str, str], detectors: list[str]) -> dict[str, str]:
    """Keywords that count channels as the AnnData does, which may have dropped or moved some."""
    original = [detector for detector, _ in _channels(keywords)]
    if original == detectors:
        return keywords
    moved = {str(original.index(d) + 1): n for n, d in enumerate(detectors, 1) if d in original}
    kept = {}
    for key, text in keywords.items():
        if "SPILL" in key:
            with suppress(FcsError):
                text = spillover_text(*found) if (found := parse_spillover(text, original)) else ""
        if not (part := OF_A_CHANNEL.fullmatch(key)):
            kept[key] = text
        elif part[2] in moved:
            kept[f"{part[1]}{moved[part[2]]}{part[3]}"] = text
    return kept | {"$PAR": str(len(detectors))}


def _as_its_fcs_file(source: Source, is_decoded: bool, is_compensated: bool) -> Source:
    """readfcs leaves values as they are stored: decode them, unless they have been transformed."""
    try:
        parameters = [Parameter.parse(source.keywords, n + 1) for n in range(len(source.detectors))]
    except FcsError:
        return source
    seen, stored = np.nan_to_num(source.preview), source.read
    if not len(seen) or np.median(seen.max(0)) < LARGEST_TRANSFORMED:
        return source
    coded = {
        column: parameter
        for column, parameter in enumerate(parameters)
        if not is_decoded
        and (not (seen[:, column] % 1).any() if parameter.decades else parameter.gain != 1)
    }

    def read(start: int, stop: int) -> np.ndarray:
        values = stored(start, stop)
        for column, parameter in coded.items():
            values[:, column] = parameter.decode(values[:, column])
        return values

    return replace(
        source,
        read=read,
        ceilings={} if is_compensated else ceilings_of(parameters),
        is_log_amplified=any(parameter.decades for parameter in parameters),
    )


def _cytometry(path: Path, element: Element, rows: Rows, cells: int, has_original: bool) -> Source:
    var = element("var")
    detectors = list(map(str, var.get("channel", var.index)))
    stains = ["" if pd.isna(name) else str(name).strip() for name in var.get("marker", var.index)]
    ours = element("uns/keywords")
    keywords = dict(ours or _keywords_of(element("uns/meta") or {}))
    if has_original:  # Where pytometry keeps the values that it has compensated.
        keywords = {key: text for key, text in keywords.items() if "SPILL" not in key}

    # pytometry's `split_signal` moves scatter and time to `obs`, and cleaning needs them.
    moved = {
        detector: np.asarray(column, np.float32)
        for detector, stain in _channels(keywords)
        if detector and detector not in detectors and stain in ("", detector)
        if (column := element(f"obs/{detector}")) is not None
    }
    from_x = reader(rows, np.arange(len(var)))

    def read(start: int, stop: int) -> np.ndarray:
        values = from_x(start, stop)
        others = [column[start:stop] for column in moved.values()]
        return np.column_stack([values, *others]) if moved else values

    detectors, stains = detectors + list(moved), stains + [""] * len(moved)
    source = Source(path, detectors, stains, cells, read, _for_detectors(keywords, detectors))
    decoded = element("uns/decoded")
    return _as_its_fcs_file(source, bool(ours) if decoded is None else bool(decoded), has_original)


def source_of_parts(
    path: Path, element: Element, rows: Rows, cells: int, layers: list[str], is_protein: bool
) -> Source:
    """`is_protein` says that X is known to hold antibody counts."""
    for key in PROTEIN_KEYS:
        if (table := element(f"obsm/{key}")) is None:
            continue
        names = table.columns if isinstance(table, pd.DataFrame) else element("uns/protein_names")
        if names is None:
            raise WorkflowError(f"{path}: obsm['{key}'] has no names. Store a DataFrame there.")
        values = np.ascontiguousarray(_dense(table), np.float32)
        return proteins(path, names, cells, lambda start, stop: values[start:stop].copy())  # noqa: B023

    var = element("var")
    is_antibody = var.filter(["feature_types", "feature_type"]).isin(ANTIBODY_TYPES).any(axis=1)
    if is_antibody.any() or is_protein:
        columns = np.flatnonzero(is_antibody) if is_antibody.any() else np.arange(len(var))
        return proteins(path, var.index[columns], cells, reader(rows, columns))
    return _cytometry(path, element, rows, cells, "original" in layers)


def source_of(adata: AnnData, name: str = "AnnData") -> Source:
    """An AnnData in memory, read as its h5ad file would be. `name` stands in messages."""

    def element(path: str) -> Any:
        slot, _, key = path.partition("/")
        return getattr(adata, slot).get(key) if key else getattr(adata, slot)

    def rows(start: int, stop: int) -> Any:
        return adata.X[start:stop]

    return source_of_parts(Path(name), element, rows, adata.n_obs, list(adata.layers), False)
