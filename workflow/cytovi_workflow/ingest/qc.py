"""The cohort's QC tables, from what ingest recorded."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from cytovi_workflow.core.markers import marker_key
from cytovi_workflow.formats.store import mapped_events
from cytovi_workflow.ingest import transforms
from cytovi_workflow.ingest.controls.matrix import Matrix
from cytovi_workflow.ingest.record import Record
from cytovi_workflow.sheets.samples import file_name

POOLED_EVENTS = 40_000
Records = Mapping[str, Record]
Pooled = dict[tuple[str, str], tuple[np.ndarray, transforms.Description]]


def sample_table(records: Records) -> pd.DataFrame:
    table = pd.DataFrame(
        {
            "sample": name,
            "technology": record.technology,
            "markers": sum(channel.role == "marker" for channel in record.channels),
            "compensation": record.compensation,
            "events_in_file": record.events_in_file,
            "events_kept": record.steps[-1].events_out,
            "notes": " ".join(record.notes),
        }
        for name, record in records.items()
    )
    table.insert(6, "share_kept", table["events_kept"] / table["events_in_file"])
    return table


def step_table(records: Records) -> pd.DataFrame:
    table = pd.DataFrame(
        [
            (name, step.name, step.events_in, step.events_out)
            for name, record in records.items()
            for step in record.steps
        ],
        columns=["sample", "step", "events_in", "events_out"],
    )
    return table.assign(removed=table["events_in"] - table["events_out"])


def channel_table(records: Records) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "sample": name,
            "channel": channel.detector,
            "description": channel.stain,
            "marker": channel.name,
            "role": channel.role,
            "transform": channel.transform["method"] if channel.role == "marker" else "",
            "cofactor": channel.transform.get("cofactor") if channel.role == "marker" else None,
            "note": channel.reason,
        }
        for name, record in records.items()
        for channel in record.channels
    )


def gate_table(records: Records) -> pd.DataFrame:
    return pd.DataFrame(
        [
            (name, gate.population, gate.events, gate.flowjo_events, gate.problem)
            for name, record in records.items()
            for gate in record.gates
        ],
        columns=["sample", "population", "events", "flowjo_events", "problem"],
    ).astype({"events": "Int64", "flowjo_events": "Int64"})


def pool_markers(paths: list[Path]) -> Pooled:
    """By technology and marker: untransformed values from every sample, and their transform."""
    parts: dict[tuple[str, str], list[np.ndarray]] = defaultdict(list)
    first: dict[tuple[str, str], tuple[str, transforms.Description]] = {}
    for path in paths:
        header, values = (events := mapped_events(path)).header, events.values
        values = values[:: len(values) // max(POOLED_EVENTS // len(paths), 100) + 1].copy()
        for marker, transform, column in zip(
            header.markers, header.transforms, values.T, strict=True
        ):
            if len(column):
                key = header.technology, marker_key(marker)
                parts[key].append(transforms.invert(column, transform))
                first.setdefault(key, (marker, transform))
    return {
        (key[0], marker): (np.concatenate(parts[key]), transform)
        for key, (marker, transform) in first.items()
    }


def matrices(records: Records) -> dict[str, Matrix]:
    """Each distinct matrix, under the name of its stored table."""
    found: dict[str, Matrix] = {}
    taken: set[str] = set()
    for record in records.values():
        if record.matrix and record.matrix not in found.values():
            found[file_name(f"matrix_{record.matrix.name}", r"[^\w.-]", taken)] = record.matrix
    return found
