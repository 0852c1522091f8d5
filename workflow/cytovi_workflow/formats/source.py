"""A sample's file, whatever its format."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.formats.fcs.read import MAX_BYTES, MAX_CHANNELS, TIME, FcsFile, Parameter

PREVIEW_BLOCKS, PREVIEW_BLOCK = 16, 256
HDF5_MAGIC = b"\x89HDF"


@dataclass
class Source:
    path: Path
    detectors: list[str]
    stains: list[str]
    n_events: int
    read: Callable[[int, int], np.ndarray]
    """A range of events by channels: float32, decoded, and the caller's to change."""
    keywords: dict[str, str] = field(default_factory=dict)
    ceilings: dict[int, tuple[float, float]] = field(default_factory=dict)
    """By column, the bounds of the values that mean "off scale", where the file tells them."""
    is_sequenced: bool = False
    is_log_amplified: bool = False
    time_step: float = 1
    """Seconds per tick of the stored time."""
    can_seek: bool = True
    notes: list[str] = field(default_factory=list)

    @cached_property
    def preview(self) -> np.ndarray:
        """A few thousand events from all over the file: the same ones in preflight and ingest."""
        wanted = PREVIEW_BLOCKS * PREVIEW_BLOCK
        if self.n_events <= wanted or not self.can_seek:
            return self.read(0, min(self.n_events, wanted))
        starts = np.linspace(0, self.n_events - PREVIEW_BLOCK, PREVIEW_BLOCKS).astype(int).tolist()
        return np.concatenate([self.read(start, start + PREVIEW_BLOCK) for start in starts])


def _is_instrument_range(parameter: Parameter) -> bool:
    """Converters often write the largest value as `$PnR`; instruments write a round number."""
    top = parameter.range
    is_round = math.log2(top).is_integer() or math.log10(top).is_integer()
    return top >= 256 and (is_round or parameter.kind == "I")


def ceilings_of(parameters: list[Parameter]) -> dict[int, tuple[float, float]]:
    ceilings = {}
    for column, parameter in enumerate(parameters):
        if _is_instrument_range(parameter):
            stored = np.array([parameter.range - 1.01, parameter.range + 0.01])
            low, high = parameter.decode(stored).tolist()
            ceilings[column] = (low, high)
    return ceilings


def _open_fcs(path: Path, dataset: int | None) -> Source:
    file = FcsFile(path, dataset)
    more = "The file holds several data sets. The first was read; `fcs_dataset` picks another."
    return Source(
        path,
        [parameter.detector for parameter in file.parameters],
        [parameter.stain for parameter in file.parameters],
        file.n_events,
        partial(file.read, dtype=np.float32),
        file.keywords,
        ceilings_of(file.parameters),
        time_step=next((1 / p.gain for p in file.parameters if TIME.match(p.detector)), 1),
        is_log_amplified=any(parameter.decades for parameter in file.parameters),
        notes=[more] if file.has_more and dataset is None else [],
    )


def open_source(path: Path, dataset: int | None = None) -> Source:
    """Open a file by what it holds, not by its extension, and check it against the limits.

    Without a `dataset`, an FCS file gives its first, and an LMD file its full-resolution one.
    """
    try:
        with path.open("rb") as file:
            magic = file.read(4)
    except OSError as error:
        raise WorkflowError(f"Cannot read {path}: {error.strerror}.") from None
    if path.stat().st_size > MAX_BYTES:
        raise WorkflowError(f"{path} is larger than the limit of {MAX_BYTES // 10**9} GB.")
    # pandas and anndata take a second to import, which FCS files need not pay.
    if magic == HDF5_MAGIC:
        from cytovi_workflow.formats.from_hdf5 import open_hdf5

        source = open_hdf5(path)
    elif magic and magic[:3] != b"FCS" and path.suffix.lower() in (".csv", ".tsv", ".txt"):
        from cytovi_workflow.formats.from_csv import open_csv

        source = open_csv(path)
    else:
        source = _open_fcs(path, dataset)
    if source.n_events == 0:
        raise WorkflowError(f"{path} is empty: it holds no events.")
    if len(source.detectors) > MAX_CHANNELS:
        raise WorkflowError(
            f"{path} has {len(source.detectors):,} channels, above the limit of {MAX_CHANNELS:,}. "
            "If they are genes, put the proteins in obsm['protein_expression']."
        )
    return source
