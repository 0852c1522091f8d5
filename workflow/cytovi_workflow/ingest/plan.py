"""What is decided for a cohort before any file is ingested, and a file opened under it."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from pydantic import BaseModel

from cytovi_workflow.config.ingest import Technology
from cytovi_workflow.core.errors import WorkflowError, some
from cytovi_workflow.formats.source import Source, open_source
from cytovi_workflow.ingest.channels import Channel
from cytovi_workflow.ingest.cleaning.rules import Rules
from cytovi_workflow.ingest.compensate import Compensator
from cytovi_workflow.ingest.controls.matrix import Matrix
from cytovi_workflow.ingest.record import Normalisation
from cytovi_workflow.ingest.request import Request

if TYPE_CHECKING:
    from cytovi_workflow.ingest.workspace import Gating

Opener = Callable[[Request], Source]


class SamplePlan(BaseModel):
    """One sample's share of the plan. Its file is ingested again only if this changes."""

    technology: Technology = "flow"
    channels: list[Channel]
    compensation: str = ""
    """What is done about spillover, in words: `from ...` or `none: ...`."""
    matrix: Matrix | None = None
    """From the controls, if they are used."""
    normalisation: Normalisation = Normalisation()
    default_cofactor: float = 1
    """Of the instrument, for channels that have none of their own."""
    cleaning: Rules = Rules()
    notes: list[str] = []

    @property
    def is_fluorescence(self) -> bool:
        return self.technology in ("flow", "spectral")

    @property
    def compensates(self) -> bool:
        return self.compensation.startswith("from")

    def with_role(self, role: str) -> list[Channel]:
        return [channel for channel in self.channels if channel.role == role]

    @property
    def markers(self) -> list[Channel]:
        return self.with_role("marker")

    @property
    def antibodies(self) -> list[Channel]:
        return [channel for channel in self.markers if not channel.is_scatter]


class CohortPlan(BaseModel):
    samples: dict[str, SamplePlan]
    """Of every file that could be opened. With problems, these are only drafts."""
    by_problem: dict[str, list[str]]
    """What stops single samples, and their names."""
    cohort_problems: list[str]

    @property
    def problems(self) -> list[str]:
        own = self.by_problem.items()
        listed = [f"Sample{'s' * (len(names) > 1)} {some(names)}: {text}" for text, names in own]
        return listed + self.cohort_problems

    def packed(self) -> dict[str, Any]:
        """For JSON, with each distinct share once: every cluster job reads it."""
        numbers: dict[str, int] = {}
        samples = {
            name: numbers.setdefault(plan.model_dump_json(), len(numbers))
            for name, plan in self.samples.items()
        }
        rest = self.model_dump(exclude={"samples"})
        return rest | {"samples": samples, "plans": list(map(json.loads, numbers))}

    @classmethod
    def unpacked(cls, packed: Mapping[str, Any]) -> Self:
        plans = list(map(SamplePlan.model_validate, packed["plans"]))
        samples = {name: plans[number] for name, number in packed["samples"].items()}
        return cls.model_validate({**packed, "samples": samples})


@dataclass
class PlannedFile:
    """An open file with its plan, whose attributes it shares."""

    source: Source
    plan: SamplePlan
    gating: "Gating | None" = None
    compensator: Compensator | None = None

    @property
    def technology(self) -> Technology:
        return self.plan.technology

    @property
    def channels(self) -> list[Channel]:
        return self.plan.channels

    @property
    def markers(self) -> list[Channel]:
        return self.plan.markers

    @property
    def antibodies(self) -> list[Channel]:
        return self.plan.antibodies

    @property
    def default_cofactor(self) -> float:
        return self.plan.default_cofactor

    @property
    def notes(self) -> list[str]:
        return self.plan.notes

    def with_role(self, role: str) -> list[Channel]:
        return self.plan.with_role(role)

    def compensated_preview(self) -> np.ndarray:
        """A few thousand events, with every channel."""
        values = self.source.preview.copy()
        if self.compensator:
            self.compensator.apply(values)
        return values


def open_request(request: Request) -> Source:
    if request.dataset and not request.dataset.isdecimal():
        raise WorkflowError(f"Its fcs_dataset is '{request.dataset}', not a number from 1.")
    return open_source(Path(request.file), int(request.dataset) if request.dataset else None)
