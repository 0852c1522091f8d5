"""A sample as the model sees it. The Snakefile imports this, so it is light."""

from typing import Self

from pydantic import BaseModel

from cytovi_workflow.sheets.samples import Sample


class ModelSample(BaseModel):
    """All that the model may know of a sample. Editing any other column retrains nothing."""

    name: str
    batch: str
    panel: str | None
    covariates: dict[str, str] = {}

    @classmethod
    def of(cls, sample: Sample, covariates: list[str]) -> Self:
        given = {name: sample.columns.get(name, "") for name in covariates}
        return cls(name=sample.name, batch=sample.batch, panel=sample.panel, covariates=given)
