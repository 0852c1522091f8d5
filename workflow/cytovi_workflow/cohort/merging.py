"""Samples joined into panels, panels into one table of markers, and the subsample drawn from it."""

import json
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from cytovi_workflow.cohort.model_sample import ModelSample
from cytovi_workflow.core import keys
from cytovi_workflow.core.errors import WorkflowError, some
from cytovi_workflow.core.markers import marker_key
from cytovi_workflow.core.sampling import Typical, even_cap, marker_units, rare_rows, uniform_rows
from cytovi_workflow.core.workers import in_processes
from cytovi_workflow.formats.store import (
    Events,
    Header,
    Stored,
    mapped_events,
    read_events,
    read_header,
)

VALUES_PER_CHUNK, EVENTS_IN_CACHE = 4_000_000, 4000
MAPPED_VALUES = 250_000_000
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
    measured = np.array([np.isin(np.arange(len(markers)), columns_of(h, markers)) for h in headers])
    if not measured.all(axis=0).any():
        listed = {panel: header.markers for panel, header in zip(panels, headers, strict=True)}
        raise WorkflowError(
            "No marker is measured in every sample, so nothing links the panels. If one marker "
            "goes by two names, give it one in the marker sheet.\n"
            + "\n".join(f"- {panel}: {some(names, 40)}" for panel, names in listed.items())
        )
    return measured.all(axis=0)


def _with_rare_rows(events: Events, drawn: np.ndarray, shared: list[str], seed: int) -> np.ndarray:
    """Rare means rare in this sample: another patient's tumour does not make a cell typical."""
    own = columns_of(events.header, shared)
    columns = np.argsort(own)[-len(shared) :]
    typical = events.values[np.ix_(drawn, columns)]
    spread = marker_units(typical)
    centres = Typical(typical / spread, seed)
    blocks = np.array_split(events.values, len(events.values) // EVENTS_IN_CACHE + 1)
    distances = np.concatenate([centres.distance(b.take(columns, 1) / spread) for b in blocks])
    rare = rare_rows(drawn, distances, events.label_codes, np.random.default_rng(seed))
    return np.union1d(drawn, rare)


def balanced_draws(
    paths: Sequence[Stored],
    sizes: list[int],
    shared: list[str],
    markers: int,
    total: int | None,
    seed: int,
    workers: int = 1,
) -> Iterator[tuple[Events, np.ndarray]]:
    """Per sample, its events in the subsample, and which of them were added for being rare."""
    rng = np.random.default_rng(seed)
    cap = even_cap(np.array(sizes), total or min(MOST_CELLS, MOST_VALUES // markers))
    uniform = [
        (uniform_rows(size, cap, rng), int(rng.integers(2**31)) if size > cap else 0)
        for size in sizes
    ]

    def draw(number: int) -> tuple[Events, np.ndarray]:
        drawn, own_seed = uniform[number]
        if sizes[number] <= cap:
            return read_events(paths[number]), np.zeros(len(drawn), bool)
        events = mapped_events(paths[number])
        rows = _with_rare_rows(events, drawn, shared, own_seed)
        return events.take(rows), ~np.isin(rows, drawn)

    # A worker comes to hold the whole of the sample that it has mapped.
    return in_processes(
        draw, range(len(paths)), min(workers, MAPPED_VALUES // (max(sizes) * markers))
    )


def _labels(samples: Sequence[Events]) -> pd.Categorical:
    names = sorted({name for events in samples for name in events.label_names})
    place = {name: code for code, name in enumerate(names)}
    codes = [np.array([*map(place.get, own.label_names), -1])[own.label_codes] for own in samples]
    return pd.Categorical.from_codes(
        np.concatenate(codes), pd.Index(names, object)
    ).remove_unused_categories()


def _obs(samples: Sequence[Events], is_rare: np.ndarray, described: pd.DataFrame) -> pd.DataFrame:
    """`described` has a row for each sample."""
    columns: dict[Hashable, Any] = {keys.EVENT: np.concatenate([own.event for own in samples])}
    if len((labels := _labels(samples)).categories):
        columns[keys.LABEL] = labels
    columns[keys.TOP_UP] = is_rare
    sample = np.repeat(np.arange(len(samples)), [len(own.event) for own in samples])
    columns |= {name: pd.Categorical(cells).take(sample) for name, cells in described.items()}
    named = zip(described[keys.SAMPLE], samples, strict=True)
    return pd.DataFrame(columns, [f"{name}:{n}" for name, own in named for n in own.event.tolist()])


def draw_subsample(
    paths: Sequence[Stored],
    members: list[ModelSample],
    total: int | None,
    seed: int,
    workers: int = 1,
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

    sizes = [header.n_events for header in headers]
    draws = balanced_draws(paths, sizes, shared, len(markers), total, seed, workers)
    samples, is_rare = zip(*draws, strict=True)
    ends = np.cumsum([len(own.event) for own in samples])
    values = np.empty((ends[-1], len(markers)), np.float32)
    for own, part in zip(samples, np.split(values, ends[:-1]), strict=True):
        part[:] = widen(own, markers)

    described = []
    transforms: dict[str, dict[str, object]] = {}
    for member, header, panel in zip(members, headers, panels, strict=True):
        place = {keys.SAMPLE: member.name, keys.BATCH: member.batch, keys.PANEL: panel}
        described.append(member.covariates | place | {keys.TECHNOLOGY: header.technology})
        names = [markers[column] for column in columns_of(header, markers)]
        transforms.setdefault(panel, {}).update(zip(names, header.transforms, strict=True))
    return AnnData(
        values,
        obs=_obs(samples, np.concatenate(is_rare), pd.DataFrame(described)),
        var=pd.DataFrame({keys.BACKBONE: backbone}, index=markers),
        uns={"transforms": json.dumps(transforms)},
    )
