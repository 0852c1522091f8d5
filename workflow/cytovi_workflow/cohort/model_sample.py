"""A sample as the model sees it. The Snakefile imports this, so it is light."""

from collections.abc import Sequence

from pydantic import BaseModel

from cytovi_workflow.core import keys
from cytovi_workflow.sheets.levels import is_missing
from cytovi_workflow.sheets.samples import Sample

CONDITION_CODE = "condition_code"
DONOR_CODE = "donor_code"


class ModelSample(BaseModel):
    """All that the model may know of a sample. Editing any other column retrains nothing."""

    name: str
    batch: str
    panel: str | None
    covariates: dict[str, str] = {}
    """The model's covariates, and the columns that say which samples are alike."""


def _column(samples: Sequence[Sample], name: str) -> list[str]:
    """In any letter case; blank if the sheet lacks it."""
    rows = ({key.casefold(): cell for key, cell in sample.metadata.items()} for sample in samples)
    cells = [row.get(name, "") for row in rows]
    return ["" if is_missing(cell) else cell for cell in cells]


def model_samples(samples: Sequence[Sample], covariates: list[str]) -> list[ModelSample]:
    """Of conditions and donors, only what the correction needs: renaming one retrains nothing."""
    columns = {keys.ANCHOR: _column(samples, keys.ANCHOR)}
    if len({sample.batch for sample in samples}) > 1:
        codes: dict[str, str] = {}
        columns[CONDITION_CODE] = [
            cell and codes.setdefault(cell.casefold(), str(len(codes)))
            for cell in _column(samples, keys.CONDITION)
        ]
        donors: dict[str, list[str]] = {}
        for sample, donor in zip(samples, _column(samples, keys.DONOR), strict=True):
            donors.setdefault(sample.batch, []).append(donor.casefold())
        shared = {batch for batch, own in donors.items() if own[0] and set(own[1:]) == {own[0]}}
        columns[DONOR_CODE] = ["0" if sample.batch in shared else "" for sample in samples]
    return [
        ModelSample(
            name=sample.name,
            batch=sample.batch,
            panel=sample.panel,
            covariates={name: cells[row] for name, cells in columns.items() if any(cells)}
            | {name: sample.columns.get(name, "") for name in covariates},
        )
        for row, sample in enumerate(samples)
    ]
