"""One sample's results as an FCS file for FlowJo."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import h5py
import numpy as np

from cytovi_workflow.core import keys
from cytovi_workflow.core.markers import marker_key
from cytovi_workflow.formats.fcs.write import FcsWriter
from cytovi_workflow.formats.source import Source
from cytovi_workflow.ingest import transforms
from cytovi_workflow.ingest.channels import Channel

BLOCK = 50_000
EXACT_FLOATS = 2**24
NUMBERED = [keys.LINEAGE, keys.CELL_TYPE, keys.CLUSTER, keys.LABEL]
IMPUTED = "_imputed"
Transforms = Mapping[str, transforms.Description]
"""By marker key."""


def read_texts(node: h5py.Dataset | h5py.Group) -> list[str]:
    """An AnnData array of strings, read without the second that importing anndata takes."""
    return list((node if isinstance(node, h5py.Dataset) else node["values"]).asstr()[()])


def obs_column(obs: h5py.Group, channel: str) -> str | None:
    """The column that one of the `NUMBERED` channels is written from."""
    names = [keys.PREDICTED_LABEL, keys.LABEL] if channel == keys.LABEL else [channel]
    return next((name for name in names if name in obs), None)


def numbering(names: set[str]) -> dict[str, int]:
    """FCS holds only numbers. Numbered clusters keep theirs; names count from 1, and 0 is none."""
    if all(name.isdecimal() for name in names):
        return {name: int(name) for name in sorted(names, key=int)}
    return {name: number for number, name in enumerate(sorted(names), 1)}


def _annotations(
    file: h5py.File, numbers: Mapping[str, Mapping[str, int]]
) -> dict[str, np.ndarray]:
    obs, columns = file["obs"], {}
    for channel, by_name in numbers.items():
        if name := obs_column(obs, channel):
            lookup = np.array([*(by_name[text] for text in read_texts(obs[name]["categories"])), 0])
            columns[channel] = lookup[obs[name]["codes"][()]].astype(np.float32)
    columns |= {
        name: obs[name][()] for name in (keys.TYPE_CONFIDENCE, keys.LABEL_CONFIDENCE) if name in obs
    }
    columns["UMAP1"], columns["UMAP2"] = file["obsm"][keys.UMAP][()].T
    event = obs[keys.EVENT][()]
    if event.max(initial=0) < EXACT_FLOATS:
        return columns | {keys.EVENT: event}
    return columns | {"event_millions": event // 10**6, "event_units": event % 10**6}


def _copied(source: Source, channels: Sequence[Channel], event: np.ndarray) -> np.ndarray:
    columns = [channel.column for channel in channels]
    step = BLOCK if source.can_seek else source.n_events
    blocks = (
        source.read(start, min(start + step, source.n_events))[:, columns]
        for start in range(0, source.n_events, step)
    )
    return np.nan_to_num(np.concatenate(list(blocks))[event], posinf=0, neginf=0)


def _detectors(names: list[str]) -> list[str]:
    """Unique and without commas, as `$PnN` must be. FlowJo reads a slash as a path."""
    detectors: list[str] = []
    for name in names:
        detector = name.replace(",", "_").replace("/", "_")
        while detector in detectors:
            detector += "_"
        detectors.append(detector)
    return detectors


def export_sample(
    results: Path,
    path: Path,
    layer: str,
    measured: Transforms,
    elsewhere: Transforms,
    numbers: Mapping[str, Mapping[str, int]],
    original: tuple[Source, Sequence[Channel]] | None = None,
) -> FcsWriter:
    """Write a sample's `layer` on the instrument's scale, with its clusters, labels and UMAP.

    `measured` has the transforms of the sample's own markers, and `elsewhere` those of the markers
    that it has imputed. `original` names channels to copy from its source file. The file is
    whole after `finish_together`.
    """
    with h5py.File(results) as file:
        markers = read_texts(file["var"][file["var"].attrs["_index"]])
        scales = [measured.get(key) or elsewhere[key] for key in map(marker_key, markers)]
        names = [name if marker_key(name) in measured else name + IMPUTED for name in markers]
        extra = _annotations(file, numbers)
        names, columns = names + list(extra), list(extra.values())
        if original:
            names += [channel.detector for channel in original[1]]
            columns += list(_copied(*original, file["obs"][keys.EVENT][()]).T)
        values = file["layers"][layer]

        def blocks() -> Iterator[np.ndarray]:
            for start in range(0, len(values), BLOCK):
                rows = slice(start, start + BLOCK)
                raw = map(transforms.invert, values[rows].T, scales)
                yield np.array([*raw, *(column[rows] for column in columns)], np.float32).T

        # Nothing is copied from the source's keywords, so no name, date or spillover can leak.
        keywords = {
            "$FIL": path.name,
            "$ORIGINALITY": "DataModified",
            "CREATOR": "cytovi-workflow",
            "CYTOVI_LAYER": layer,
        }
        if original and any(channel.role == "time" for channel in original[1]):
            keywords["$TIMESTEP"] = "1"  # The source's own has turned its ticks into seconds.
        for channel, by_name in numbers.items():
            named = {number: name for name, number in by_name.items() if name != str(number)}
            keywords |= {f"CYTOVI_{channel.upper()}_{n}": name for n, name in named.items()}
        writer = FcsWriter(path, _detectors(names), names, keywords)
        writer.write_events(blocks())
        return writer


def finish_together(writers: Sequence[FcsWriter]) -> None:
    """Give a marker one `$PnR` in every file: FlowJo scales its axes by it."""
    channels = [[name.removesuffix(IMPUTED) for name in writer.markers] for writer in writers]
    largest: dict[str, float] = {}
    for names, writer in zip(channels, writers, strict=True):
        for name, top in zip(names, writer.largest.tolist(), strict=True):
            largest[name] = max(top, largest.get(name, 0))
    for names, writer in zip(channels, writers, strict=True):
        writer.write_keywords(largest[name] for name in names)
