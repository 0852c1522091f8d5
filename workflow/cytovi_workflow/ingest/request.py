"""What the config and the sheets ask for each sample, from which the plan is made.

The Snakefile imports this, so it stays light.
"""

import re
from collections.abc import Sequence
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from cytovi_workflow.config.cleaning import Cleaning
from cytovi_workflow.config.ingest import Compensation, Transform
from cytovi_workflow.config.root import Config
from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.sheets.controls import Control, controls_of, read_controls
from cytovi_workflow.sheets.reading import BLANKS, HEADER_WITHIN, column_key, read_grids, read_sheet
from cytovi_workflow.sheets.samples import Sample

MATRIX_KEYWORDS = ("$SPILLOVER", "SPILL", "SPILLOVER", "$SPILL")
# As CATALYST, flowCore and order sheets head these columns.
HEADINGS = {
    "channel": ["channel", "fcs_colname", "detector", "name"],
    "marker": ["marker", "antigen", "desc", "target", "antibody"],
}
SCOPES = ("panel", "batch", "sample")
COLUMN_REFERENCE = re.compile(r"\{(.+)\}")
TECHNOLOGIES = {
    "flow": "flow",
    "flowcytometry": "flow",
    "spectral": "spectral",
    "spectralflow": "spectral",
    "cytof": "cytof",
    "mass": "cytof",
    "masscytometry": "cytof",
    "citeseq": "citeseq",
    "cite": "citeseq",
}


class MarkerRow(BaseModel, frozen=True):
    """One row of the marker sheet, as text. A blank cell leaves the default."""

    channel: str = ""
    marker: str = ""
    role: str = ""
    transform: str = ""
    cofactor: str = ""
    marker_class: str = ""
    panel: str = ""
    batch: str = ""
    sample: str = ""

    @property
    def only_classes(self) -> bool:
        changes = (
            self.role or self.transform or self.cofactor or self.marker not in ("", self.channel)
        )
        return bool(self.marker_class) and not changes

    def concerns(self, sample: Sample) -> bool:
        own = {"panel": sample.panel, "batch": sample.batch, "sample": sample.name}
        return all(getattr(self, scope) in ("", own[scope]) for scope in SCOPES)

    def resolved(self, sample: Sample) -> Self:
        """With a marker `{column}` replaced by the sample's cell in that column."""
        column = COLUMN_REFERENCE.fullmatch(self.marker)
        if not column or column[1] not in sample.columns:
            return self
        name = sample.columns[column[1]]
        return self.model_copy(update={"marker": name} if name else {"role": "ignore"})


def _marker_table(path: Path, columns: list[str]) -> list[dict[str, str]]:
    """The sheet's rows, with the channel and the marker under those headings."""

    def headings(row: list[str]) -> dict[str, str]:
        cells = set(map(column_key, row))
        # Beside `marker`, which can pick the channel, a detector or name is only a remark.
        cells -= {"detector", "name"} if "marker" in cells else set()
        found = {
            ours: [n for n in names if column_key(n) in cells] for ours, names in HEADINGS.items()
        }
        return {ours: names[0] for ours, names in found.items() if names}

    starts = (row for grid in read_grids(path) for row in grid[:HEADER_WITHIN])
    theirs = max(map(headings, starts), key=len, default={})
    rows = read_sheet(path, list(theirs.values()) or ["channel"], columns)
    return [row | {ours: row[name] for ours, name in theirs.items()} for row in rows]


def read_marker_sheet(path: str | None) -> list[MarkerRow]:
    """The rows, those of narrower scope last so that they win."""
    if path is None:
        return []
    columns = list(MarkerRow.model_fields)
    rows = _marker_table(Path(path), columns)
    for name in rows[0] if rows else []:
        close = get_close_matches(name.lower(), columns, 1, 0.8)
        if name not in columns and close and close[0] not in rows[0]:
            raise WorkflowError(f"{path} has the column '{name}': did you mean '{close[0]}'?")
    parsed = []
    for row in rows:
        # R writes NA for a blank. A panel, batch or sample may be called that.
        row = {name: cell for name, cell in row.items() if name in SCOPES or cell not in BLANKS}
        # CATALYST's class for a channel that is neither.
        if row.get("marker_class", "").lower() == "none":
            del row["marker_class"]
        parsed.append(MarkerRow(**row | {"channel": row.get("channel") or row.get("marker", "")}))
    return sorted(parsed, key=lambda row: (bool(row.sample), bool(row.batch), bool(row.panel)))


def marker_classes(rows: Sequence[MarkerRow], samples: Sequence[Sample]) -> dict[str, str]:
    """`type` or `state` by marker name, where the sheet gives one."""
    classed = [row for row in rows if row.marker_class]
    named = (
        row.resolved(sample)
        for row in classed
        for sample in (samples if COLUMN_REFERENCE.fullmatch(row.marker) else samples[:1])
    )
    return {row.marker or row.channel: row.marker_class.lower() for row in named}


class Request(BaseModel, frozen=True):
    file: str
    labels: str | None = None
    dataset: str = ""
    barcodes: str | None = None
    """The key, if the file is a pool."""
    barcode: str = ""
    spillover: str | None = None
    """This sample's own matrix, or `none`."""
    panel: str | None = None
    rows: list[MarkerRow] = []
    controls: list[Control] = []
    transform: Transform = Transform()
    compensation: Compensation = Compensation()
    cleaning: Cleaning = Cleaning()
    reference_transforms: str | None = None

    @property
    def paths(self) -> list[str]:
        """Every file that it names."""
        workspace = self.cleaning.workspace and self.cleaning.workspace.file
        matrix = self.spillover or self.compensation.matrix
        paths = [self.file, self.labels, matrix, workspace, self.reference_transforms]
        paths += [self.barcodes, *(control.file for control in self.controls)]
        return [path for path in paths if path and path not in ("none", *MATRIX_KEYWORDS)]

    def once_planned(self) -> Self:
        """Without what only shapes the plan, so that an edit which leaves it reruns nothing."""
        settled = ("panel", "rows", "controls", "transform", "reference_transforms")
        return self.model_copy(update={name: getattr(_UNSET, name) for name in settled})


_UNSET = Request(file="")


class IngestSettings(BaseModel, frozen=True):
    """The cohort's settings, from which each sample's request follows."""

    rows: list[MarkerRow] = []
    controls: list[Control] = []
    transform: Transform = Transform()
    compensation: Compensation = Compensation()
    cleaning: Cleaning = Cleaning()
    reference: str | None = None
    barcodes: str | None = None

    @classmethod
    def of(cls, config: Config) -> Self:
        read = {
            "rows": read_marker_sheet(config.markers),
            "controls": read_controls(config.controls),
        }
        sections = {name: getattr(config, name) for name in cls.model_fields if name not in read}
        return cls.model_validate(read | sections)

    @cached_property
    def _channel_rows(self) -> list[MarkerRow]:
        """Without the classes, which only populations use, so that editing them reruns no more."""
        bare = [row.model_copy(update={"marker_class": ""}) for row in self.rows]
        return [row for row, own in zip(bare, self.rows, strict=True) if not own.only_classes]

    def request(self, sample: Sample) -> Request:
        stated = TECHNOLOGIES.get(column_key(sample.metadata.get("technology", "")))
        gates = [
            gate for gate in self.cleaning.gates if not gate.panels or sample.panel in gate.panels
        ]
        cells = (cell for name, cell in sample.metadata.items() if column_key(name) == "barcode")
        barcode = next(cells, sample.name) if self.barcodes else ""
        return Request(
            file=sample.file,
            labels=sample.labels,
            dataset=sample.dataset,
            barcodes=self.barcodes if barcode else None,
            barcode=barcode,
            spillover=sample.spillover,
            panel=sample.panel,
            rows=[row.resolved(sample) for row in self._channel_rows if row.concerns(sample)],
            controls=controls_of(sample, self.controls),
            transform=self.transform.model_copy(
                update={"technology": stated or self.transform.technology}
            ),
            compensation=self.compensation,
            cleaning=self.cleaning.model_copy(update={"gates": gates}),
            reference_transforms=self.reference and str(Path(self.reference, "transforms.json")),
        )

    def requests(self, samples: Sequence[Sample]) -> dict[str, Request]:
        """By name. One that the sheet repeats, which preflight refuses, goes by its key."""
        found: dict[str, Request] = {}
        for sample in samples:
            found[sample.key if sample.name in found else sample.name] = self.request(sample)
        return found
