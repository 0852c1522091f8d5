"""All that decides how one sample is ingested, and nothing else, so that other edits rerun nothing.

The Snakefile imports this, so it stays light.
"""

import re
from difflib import get_close_matches
from pathlib import Path

from pydantic import BaseModel

from cytovi_workflow.config.cleaning import Cleaning
from cytovi_workflow.config.ingest import Compensation, Transform
from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.sheets.reading import column_key, read_sheet
from cytovi_workflow.sheets.samples import Sample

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
    panel: str = ""
    batch: str = ""
    sample: str = ""

    def concerns(self, sample: Sample) -> bool:
        own = {"panel": sample.panel, "batch": sample.batch, "sample": sample.name}
        return all(getattr(self, scope) in ("", own[scope]) for scope in SCOPES)


def read_marker_sheet(path: str | None) -> list[MarkerRow]:
    """The rows, those of narrower scope last so that they win."""
    if path is None:
        return []
    columns = list(MarkerRow.model_fields)
    try:
        rows = read_sheet(Path(path), ["marker"], columns)
    except WorkflowError:
        rows = read_sheet(Path(path), ["channel"], columns)
    for name in rows[0] if rows else []:
        close = get_close_matches(name.lower(), columns, 1, 0.8)
        if name not in columns and close and close[0] not in rows[0]:
            raise WorkflowError(f"{path} has the column '{name}': did you mean '{close[0]}'?")
    parsed = [
        MarkerRow(**row | {"channel": row.get("channel") or row.get("marker", "")}) for row in rows
    ]
    return sorted(parsed, key=lambda row: (bool(row.sample), bool(row.batch), bool(row.panel)))


class Request(BaseModel, frozen=True):
    file: str
    labels: str | None = None
    dataset: str = "1"
    spillover: str | None = None
    """This sample's own matrix, or `none`."""
    rows: list[MarkerRow] = []
    transform: Transform = Transform()
    compensation: Compensation = Compensation()
    cleaning: Cleaning = Cleaning()
    reference_transforms: str | None = None

    @property
    def paths(self) -> list[str]:
        """Every file that ingest reads."""
        workspace = self.cleaning.workspace and self.cleaning.workspace.file
        matrix = self.spillover or self.compensation.matrix
        paths = [self.file, self.labels, matrix, workspace, self.reference_transforms]
        return [path for path in paths if path and path != "none"]


class Inputs(BaseModel, frozen=True):
    """The cohort's settings, from which each sample's request follows."""

    rows: list[MarkerRow] = []
    transform: Transform = Transform()
    compensation: Compensation = Compensation()
    cleaning: Cleaning = Cleaning()
    reference: str | None = None

    def request(self, sample: Sample) -> Request:
        def resolved(row: MarkerRow) -> MarkerRow:
            column = COLUMN_REFERENCE.fullmatch(row.marker)
            if not column or column[1] not in sample.columns:
                return row
            name = sample.columns[column[1]]
            return row.model_copy(update={"marker": name} if name else {"role": "ignore"})

        stated = TECHNOLOGIES.get(column_key(sample.metadata.get("technology", "")))
        gates = [
            gate for gate in self.cleaning.gates if not gate.panels or sample.panel in gate.panels
        ]
        return Request(
            file=sample.file,
            labels=sample.labels,
            dataset=sample.dataset,
            spillover=sample.spillover,
            rows=[resolved(row) for row in self.rows if row.concerns(sample)],
            transform=self.transform.model_copy(
                update={"technology": stated or self.transform.technology}
            ),
            compensation=self.compensation,
            cleaning=self.cleaning.model_copy(update={"gates": gates}),
            reference_transforms=self.reference and str(Path(self.reference, "transforms.json")),
        )
