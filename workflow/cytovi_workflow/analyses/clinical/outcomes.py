"""What the sample sheet says of each sample's outcome. The rules load this: nothing heavy."""

from collections.abc import Sequence

from pydantic import BaseModel

from cytovi_workflow.config.analyses import Outcome
from cytovi_workflow.core import keys
from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.sheets.levels import find_levels, find_name, is_missing, listed
from cytovi_workflow.sheets.samples import Sample

PARTS = {"train": "train", "training": "train", "test": "test", "testing": "test"}


class Patient(BaseModel, frozen=True):
    sample: str
    donor: str
    outcome: str | None = None
    positive: bool | None = None
    part: str | None = None
    """`train` or `test`."""
    is_labelled: bool = False


def _column(samples: Sequence[Sample], name: str) -> list[str]:
    name = find_name(name, samples[0].columns, "a column of the sample sheet")
    return ["" if is_missing(sample.columns[name]) else sample.columns[name] for sample in samples]


def _check(patients: list[Patient], settings: Outcome) -> None:
    for positive, side in [(True, "positive"), (False, "negative")]:
        known = [patient for patient in patients if patient.positive is positive]
        if len({patient.donor for patient in known}) < 2:
            raise WorkflowError(f"clinical.outcome needs at least 2 {side} donors.")
        if settings.split and not {"train", "test"} <= {patient.part for patient in known}:
            raise WorkflowError(f"Both train and test in '{settings.split}' need a {side} sample.")
    train, test = ({p.donor for p in patients if p.part == part} for part in ("train", "test"))
    if train & test:
        raise WorkflowError(
            f"Donor {listed(sorted(train & test))} is in both train and test of '{settings.split}',"
            " which would inflate the test's AUC."
        )


def patients_of(samples: Sequence[Sample], settings: Outcome | None) -> list[Patient]:
    """A sample without a donor is its own."""
    donors = [sample.metadata.get(keys.DONOR, "") for sample in samples]
    patients = [
        Patient(
            sample=sample.name,
            donor=sample.name if is_missing(donor) else donor,
            is_labelled=bool(sample.labels),
        )
        for sample, donor in zip(samples, donors, strict=True)
    ]
    if settings is None:
        return patients
    outcomes = _column(samples, settings.column)
    positive = find_levels(settings.positive, outcomes, settings.column)
    parts = _column(samples, settings.split) if settings.split else [""] * len(samples)
    if odd := sorted({part for part in parts if part and part.casefold() not in PARTS}):
        raise WorkflowError(f"'{settings.split}' may hold train or test, not {listed(odd)}.")
    patients = [
        patient.model_copy(
            update={
                "outcome": outcome or None,
                "positive": outcome in positive if outcome else None,
                "part": PARTS.get(part.casefold()),
            }
        )
        for patient, outcome, part in zip(patients, outcomes, parts, strict=True)
    ]
    _check(patients, settings)
    return patients
