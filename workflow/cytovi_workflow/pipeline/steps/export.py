"""Write every sample's results as FCS 3.1."""

import json
from pathlib import Path

import h5py
import pandas as pd

from cytovi_workflow.analyses.export import (
    NUMBERED,
    export_sample,
    finish_together,
    numbering,
    obs_column,
    read_texts,
)
from cytovi_workflow.config.ingest import Export
from cytovi_workflow.core import keys
from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.core.markers import marker_key
from cytovi_workflow.formats.source import open_source
from cytovi_workflow.formats.store import Header, read_header, read_record
from cytovi_workflow.ingest.controls.unmixing import seen_through
from cytovi_workflow.ingest.record import Record
from cytovi_workflow.ingest.transforms import Description
from cytovi_workflow.sheets.reading import read_sheet
from cytovi_workflow.sheets.tables import write_table


def _numbers(samples: list[Path]) -> dict[str, dict[str, int]]:
    """One numbering for the cohort, so that one gate serves every file."""
    names: dict[str, set[str]] = {channel: set() for channel in NUMBERED}
    for path in samples:
        with h5py.File(path) as file:
            for channel, found in names.items():
                if column := obs_column(file["obs"], channel):
                    found.update(read_texts(file["obs"][column]["categories"]))
    return {channel: numbering(found) for channel, found in names.items() if found}


def _transforms(headers: list[Header]) -> dict[str, Description]:
    return {
        marker_key(marker): transform
        for header in reversed(headers)
        for marker, transform in zip(header.markers, header.transforms, strict=True)
    }


def run(
    samples: list[Path],
    events: list[Path],
    cell_types: Path,
    reference_transforms: list[Path],
    sources: list[tuple[Path, int | None]],
    settings: Export,
    folder: Path,
) -> None:
    with h5py.File(samples[0]) as file:
        if settings.layer not in file["layers"]:
            raise WorkflowError(
                f"To export '{settings.layer}', set outputs.{settings.layer}: true."
            )
    headers = list(map(read_header, events))
    anywhere = {
        marker_key(marker): transform
        for path in reference_transforms
        for marker, transform in json.loads(path.read_text("utf-8")).items()
    }
    anywhere |= _transforms(headers)
    # An imputed marker takes the scale of the first sample to measure it, best of like technology.
    elsewhere = {
        technology: anywhere | _transforms([h for h in headers if h.technology == technology])
        for technology in {header.technology for header in headers}
    }
    numbers = _numbers(samples)

    folder.mkdir()
    writers = []
    for results, store, header, source in zip(samples, events, headers, sources, strict=True):
        record = Record.model_validate_json(read_record(store))
        copied = [
            c
            for c in record.channels
            if settings.scatter_and_time and c.role in ("scatter", "time")
        ]
        original = (seen_through(record.matrix, open_source(*source)), copied) if copied else None
        path = folder / f"{results.stem}.fcs"
        scales = _transforms([header]), elsewhere[header.technology]
        writers.append(export_sample(results, path, settings.layer, *scales, numbers, original))
    finish_together(writers)
    readable = {
        (keys.CLUSTER, row[keys.CLUSTER]): row[keys.CLUSTER_NAME] for row in read_sheet(cell_types)
    }
    rows = [
        (channel, n, readable.get((channel, name), name))
        for channel, by_name in numbers.items()
        for name, n in by_name.items()
    ]
    write_table(pd.DataFrame(rows, columns=["channel", "value", "name"]), folder / "codes.tsv")
