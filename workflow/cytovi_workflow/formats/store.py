"""One sample's clean, transformed events on disk: what ingest hands to every later step."""

import zlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import h5py
import numpy as np
from pydantic import BaseModel

from cytovi_workflow.formats.packed import put_whole


class Header(BaseModel):
    """What is known of a sample without reading its events."""

    markers: list[str]
    """The columns of `values`: the channels that enter the model."""
    technology: str
    transforms: list[dict[str, Any]]
    """Per marker, all that is needed to repeat or invert its transform."""
    n_events: int
    sha256: str = ""


@dataclass
class Events:
    header: Header
    values: np.ndarray
    """Events by markers: float32 and finite."""
    event: np.ndarray
    """Each event's row in the source file, from 0."""
    label_names: list[str]
    label_codes: np.ndarray
    """Index into `label_names`, or -1 for an event without a label."""

    def take(self, rows: np.ndarray | slice) -> Self:
        parts = {name: getattr(self, name)[rows] for name in ("values", "event", "label_codes")}
        return replace(self, **parts)


Stored = Path | Events
"""A sample's events: on disk in the workflow, in memory in a notebook."""


def write_events(path: Path, events: Events, record: str = "", stamp: str = "") -> None:
    """`record` is the JSON of what ingest did, and `stamp` tells what it did that to."""
    with h5py.File(path, "w") as file:
        file.attrs["stamp"] = stamp
        file["record"] = np.void(zlib.compress(record.encode(), 1))
        file["header"] = events.header.model_dump_json()
        file["values"] = events.values.astype(np.float32, copy=False)
        put_whole(file, "event", events.event.astype(np.uint32))
        file["label_names"] = np.array(events.label_names, dtype=h5py.string_dtype())
        # Until it is written, a dataset takes no room.
        codes = file.create_dataset("label_codes", len(events.event), np.int16, fillvalue=-1)
        if events.label_names:
            codes[:] = events.label_codes


def read_stamp(path: Path) -> str | None:
    """None for a store that is missing or damaged."""
    try:
        with h5py.File(path) as file:
            return file.attrs.get("stamp")
    except OSError:
        return None


def read_header(path: Stored) -> Header:
    if isinstance(path, Events):
        return path.header
    with h5py.File(path) as file:
        return Header.model_validate_json(file["header"][()])


def read_record(path: Path) -> bytes:
    with h5py.File(path) as file:
        return zlib.decompress(file["record"][()])


def mapped_events(path: Stored) -> Events:
    """A sample whose values stay on disk until they are indexed."""
    if isinstance(path, Events):
        return path
    with h5py.File(path) as file:
        values = file["values"]
        if values.size:
            values = np.memmap(path, values.dtype, "r", values.id.get_offset(), values.shape)
        return _events(file, np.asarray(values), slice(None))


def _events(file: h5py.File, values: np.ndarray, rows: slice) -> Events:
    return Events(
        header=Header.model_validate_json(file["header"][()]),
        values=values,
        event=file["event"][rows],
        label_names=list(file["label_names"].asstr()[()]),
        label_codes=file["label_codes"][rows],
    )


def read_events(path: Stored, rows: slice = slice(None)) -> Events:
    """Read a sample, or a range of its events."""
    if isinstance(path, Events):
        return path.take(rows)
    with h5py.File(path) as file:
        return _events(file, file["values"][rows], rows)
