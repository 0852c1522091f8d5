"""The sheet of single-stained and unstained controls. The Snakefile reads it, so it is light."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.sheets.reading import BLANKS, column_key, read_sheet
from cytovi_workflow.sheets.samples import NO_SAMPLE, Sample, path_in

Kind = Literal["single_stain", "unstained", "single_stain_pool"]
KINDS: dict[str, Kind] = {
    "singlestain": "single_stain",
    "singlestained": "single_stain",
    "single": "single_stain",
    "unstained": "unstained",
    "singlestainpool": "single_stain_pool",
}
CARRIERS = {"": "", "cell": "cells", "cells": "cells", "bead": "beads", "beads": "beads"}


class Control(BaseModel, frozen=True):
    """One row of the sheet. A blank cell is an empty string."""

    file: str
    kind: Kind
    marker: str = ""
    """What the dye stains in the samples: the sheet's `panel_marker`, or else its `marker`."""
    fluorochrome: str = ""
    channel: str = ""
    carrier: str = ""
    batch: str = ""
    panel: str = ""

    @property
    def name(self) -> str:
        return Path(self.file).name


def read_controls(path: str | None) -> list[Control]:
    """In order of file, so that the order of the rows decides nothing."""
    if path is None:
        return []
    sheet, controls = Path(path), []
    for row in read_sheet(
        sheet, ["file", "marker", "kind"], [*Control.model_fields, "panel_marker"]
    ):
        if not row["kind"] and row["file"].lower().strip(":") in NO_SAMPLE:
            continue
        scope = {name: row.pop(name, "") for name in ("batch", "panel")}
        cells = {k: v for k, v in row.items() if v not in BLANKS and v.lower() != "none"}
        if not cells.get("file"):
            raise WorkflowError(f"{sheet}: the control for '{row['marker']}' has no file.")
        for column, choices in (("kind", KINDS), ("carrier", CARRIERS)):
            if (given := column_key(cells.get(column, ""))) not in choices:
                listed = ", ".join(filter(None, dict.fromkeys(choices.values())))
                raise WorkflowError(
                    f"{sheet}: the {column} of {row['file']} is '{row[column]}', "
                    f"not one of {listed}."
                )
            cells[column] = choices[given]
        cells["file"] = path_in(sheet, cells["file"])
        cells["marker"] = cells.get("panel_marker") or cells.get("marker", "")
        controls.append(Control.model_validate(cells | scope))
    if not controls:
        raise WorkflowError(f"{sheet} lists no controls.")
    return sorted(controls, key=lambda control: control.file)


def controls_of(sample: Sample, controls: Sequence[Control]) -> list[Control]:
    """Those of its batch and panel, and those for all that none of its own replaces."""

    def stands_for(control: Control) -> tuple[str, str]:
        is_blank = control.kind == "unstained"
        dye = control.fluorochrome or control.channel or control.marker
        return control.kind, column_key(control.carrier if is_blank else dye)

    own = [c for c in controls if c.batch in ("", sample.batch) and c.panel in ("", sample.panel)]
    replaced = {stands_for(control) for control in own if control.batch}
    return [control for control in own if control.batch or stands_for(control) not in replaced]
