"""Samples joined into panels, panels into one table of markers, and the subsample drawn from it."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from cytovi_workflow.cohort.model_sample import ModelSample
from cytovi_workflow.core import keys
from cytovi_workflow.core.errors import WorkflowError, some
from cytovi_workflow.core.markers import marker_key
from cytovi_workflow.core.sampling import Typical, even_cap, marker_units, rare_rows, uniform_rows
from cytovi_workflow.formats.store import Events, Header, Stored, read_events, read_header

VALUES_PER_CHUNK = 4_000_000
# By default; this keeps every job that holds the subsample under 4 GB.
MOST_CELLS, MOST_VALUES = 200_000, 30_000_000


def union_of_markers(headers: list[Header]) -> list[str]:
    """Every marker once, in order of appearance, under its commonest spelling."""
    spellings: dict[str, Counter[str]] = {}
    for header in headers:
        for name in header.markers:
            spellings.setdefault(marker_key(name), Counter())[name] += 1
    return [counts.most_common(1)[0][0] for counts in spellings.values()]


def name_panels(members: list[ModelSample], headers: list[Header]) -> list[str]:
    """The sheet's panel; without one, files with the same markers form a panel."""
    found: dict[object, str] = {}
    return [
        member.panel
        or found.setdefault(
            (header.technology, frozenset(map(marker_key, header.markers))),
            f"panel{len(found) + 1}",
        )
        for member, header in zip(members, headers, strict=True)
    ]


def columns_of(header: Header, markers: list[str]) -> np.ndarray:
    """Where a sample's markers lie among the cohort's; -1 for one that is not there."""
    place = {marker_key(name): column for column, name in enumerate(markers)}
    return np.array([place.get(marker_key(name), -1) for name in header.markers])


def widen(events: Events, markers: list[str]) -> np.ndarray:
    """A sample's values under the cohort's markers: NaN where it has none."""
    source = np.full(len(markers) + 1, -1)
    source[columns_of(events.header, markers)] = np.arange(len(events.header.markers))
    wide = events.values.take(source[:-1], axis=1)
    wide[:, source[:-1] < 0] = np.nan
    return wide


def chunks(path: Stored, width: int) -> Iterator[Events]:
    """A sample in pieces of bounded size. A sample without events is one empty piece."""
    size = VALUES_PER_CHUNK // max(width, 20)
    for start in range(0, max(1, read_header(path).n_events), size):
        yield read_events(path, slice(start, start + size))


def _backbone(headers: list[Header], panels: list[str], markers: list[str]) -> np.ndarray:
    measured = np.array([np.isin(range(len(markers)), columns_of(h, markers)) for h in headers])
    if not measured.all(axis=0).any():
        listed = {panel: header.markers for panel, header in zip(panels, headers, strict=True)}
        raise WorkflowError(
            "No marker is measured in every sample, so nothing links the panels. If one marker "
            "goes by two names, give it one in the marker sheet.\n"
            + "\n".join(f"- {panel}: {some(names, 40)}" for panel, names in listed.items())
        )
    return measured.all(axis=0)


def _take(path: Stored, rows: np.ndarray, markers: list[str]) -> tuple[np.ndarray, pd.DataFrame]:
    """The values, source events and labels of some sorted rows."""
    values, obs, start = [], [], 0
    for piece in chunks(path, len(markers)):
        end = start + len(piece.event)
        own = rows[(rows >= start) & (rows < end)] - start
        piece.values = piece.values[own]
        values.append(widen(piece, markers))
        labels = np.array([*piece.label_names, None], dtype=object)[piece.label_codes[own]]
        obs.append(pd.DataFrame({keys.EVENT: piece.event[own], keys.LABEL: labels}))
        start = end
    return np.concatenate(values), pd.concat(obs)


def _with_rare_rows(
    path: Stored, drawn: np.ndarray, shared: list[str], rng: np.random.Generator
) -> np.ndarray:
    """Rare means rare in this sample: another patient's tumour does not make a cell typical."""
    typical = _take(path, drawn, shared)[0]
    spread = marker_units(typical)
    centres = Typical(typical / spread, int(rng.integers(2**31)))
    distances, labels = [], []
    for piece in chunks(path, len(read_header(path).markers)):
        distances.append(centres.distance(widen(piece, shared) / spread))
        labels.append(piece.label_codes)
    rare = rare_rows(drawn, np.concatenate(distances), np.concatenate(labels), rng)
    return np.union1d(drawn, rare)


def balanced_rows(
    paths: Sequence[Stored], shared: list[str], markers: int, total: int | None, seed: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Per sample, its rows in the subsample, and which of them were added for being rare."""
    rng, sizes = np.random.default_rng(seed), [read_header(path).n_events for path in paths]
    cap = even_cap(np.array(sizes), total or min(MOST_CELLS, MOST_VALUES // markers))
    for path, size in zip(paths, sizes, strict=True):
        drawn = uniform_rows(size, cap, rng)
        rows = drawn if size <= cap else _with_rare_rows(path, drawn, shared, rng)
        yield rows, ~np.isin(rows, drawn)


def draw_subsample(
    paths: Sequence[Stored], members: list[ModelSample], total: int | None, seed: int
) -> AnnData:
    """A uniform draw from every sample, up to one cap, with its rare cells added on top."""
    everyone = [read_header(path) for path in paths]
    filled = [index for index, header in enumerate(everyone) if header.n_events]
    if not filled:
        raise WorkflowError("No events are left after cleaning. See results/qc/.")
    headers, paths = [everyone[i] for i in filled], [paths[i] for i in filled]
    members = [members[i] for i in filled]
    markers, panels = union_of_markers(headers), name_panels(members, headers)
    backbone = _backbone(headers, panels, markers)
    shared = [name for name, kept in zip(markers, backbone, strict=True) if kept]

    draws = balanced_rows(paths, shared, len(markers), total, seed)
    values, tables = [], []
    transforms: dict[str, dict[str, object]] = {}
    for path, member, header, panel in zip(paths, members, headers, panels, strict=True):
        rows, is_rare = next(draws)
        wide, table = _take(path, rows, markers)
        described = {keys.SAMPLE: member.name, keys.BATCH: member.batch, keys.PANEL: panel}
        described |= {keys.TECHNOLOGY: header.technology}
        table[keys.TOP_UP] = is_rare
        values.append(wide)
        tables.append(table.assign(**member.covariates | described))
        names = [markers[column] for column in columns_of(header, markers)]
        transforms.setdefault(panel, {}).update(zip(names, header.transforms, strict=True))
    obs = pd.concat(tables)
    obs.index = (obs[keys.SAMPLE] + ":" + obs[keys.EVENT].astype(str)).to_numpy()
    if obs[keys.LABEL].isna().all():
        del obs[keys.LABEL]
    return AnnData(
        np.concatenate(values),
        obs=obs.astype(dict.fromkeys(obs.select_dtypes(object), "category")),
        var=pd.DataFrame({keys.BACKBONE: backbone}, index=markers),
        uns={"transforms": json.dumps(transforms)},
    )
