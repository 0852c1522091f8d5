"""Decide how a file is read, from its header and a few thousand events.

Preflight and ingest both call this, so what preflight passes is what ingest does.
"""

import json
import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from cytovi_workflow.config.ingest import Scale, Technology
from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.core.markers import marker_key
from cytovi_workflow.formats.source import Source, open_source
from cytovi_workflow.ingest import compensate
from cytovi_workflow.ingest.channels import SCATTER, Channel, assign_channels, bare
from cytovi_workflow.ingest.request import Request
from cytovi_workflow.ingest.transforms import Description

if TYPE_CHECKING:
    from cytovi_workflow.ingest.workspace import Gating

COFACTORS = {"flow": 500.0, "spectral": 2000.0, "cytof": 5.0, "citeseq": 5.0}
MASS_CYTOMETER = re.compile("cytof|dvs|helios|fluidigm", re.IGNORECASE)
SPECTRAL_CYTOMETER = re.compile(
    "aurora|northern ?lights|spectroflo|id7000|sp6800|sa3800|facsdiscover|xenith|opteon",
    re.IGNORECASE,
)
LARGEST_TRANSFORMED = 16
"""arcsinh, log and CLR values stay below this; raw intensities and counts do not."""


@dataclass
class Plan:
    source: Source
    technology: Technology
    channels: list[Channel]
    matched_rows: set[str]
    gating: "Gating | None" = None
    compensator: compensate.Compensator | None = None
    compensation: str = ""
    """What is done about spillover, in words."""
    notes: list[str] = field(default_factory=list)

    def with_role(self, role: str) -> list[Channel]:
        return [channel for channel in self.channels if channel.role == role]

    @property
    def markers(self) -> list[Channel]:
        return self.with_role("marker")

    @property
    def antibodies(self) -> list[Channel]:
        return [channel for channel in self.markers if not SCATTER.search(channel.detector)]

    @property
    def default_cofactor(self) -> float:
        """From the header alone, so that it is the same for all files of an instrument."""
        ceilings = self.source.ceilings
        tops = Counter(ceilings.get(channel.column, (0, np.inf))[1] for channel in self.antibodies)
        top = max(tops, key=lambda value: tops[value], default=np.inf)
        if self.technology == "flow" and top < 20_000 and len(ceilings) > 0.8 * len(self.channels):
            return float(f"{top / 1000:.1g}")  # Analogue instruments: four decades, not 18 bits.
        return COFACTORS[self.technology]

    def preview(self) -> np.ndarray:
        """The antibodies' stored values in a few thousand finite events."""
        values = self.source.preview[:, [channel.column for channel in self.antibodies]]
        return values[np.isfinite(values).all(1)]


def _technology(plan: Plan) -> Technology:
    keywords = plan.source.keywords
    instrument = f"{keywords.get('$CYT', '')} {keywords.get('CREATOR', '')}"
    if plan.source.is_sequenced:
        return "citeseq"
    if SPECTRAL_CYTOMETER.search(instrument) or any(
        re.fullmatch(r"\$P\d+TYPE", key) and "unmixed" in value.lower()
        for key, value in keywords.items()
    ):
        return "spectral"
    # Before $CYT, which some converters set to CyTOF whatever the data.
    if any(SCATTER.search(detector) for detector in plan.source.detectors):
        return "flow"
    metals = sum(channel.mass is not None for channel in plan.channels)
    if metals > len(plan.channels) / 3 or MASS_CYTOMETER.search(instrument):
        return "cytof"
    # Ion counts pile up at 0 and are at most dithered below it; fluorescence spreads around 0.
    values = plan.preview()
    is_raw = values.max(initial=0) > LARGEST_TRANSFORMED
    is_counts = is_raw and values.min() >= -1.5 and np.mean(values <= 0) > 0.02
    return "cytof" if is_counts and not compensate.from_keywords(plan.source) else "flow"


def _choose_transforms(plan: Plan, request: Request) -> None:
    settings = request.transform
    own = settings.by_technology.get(plan.technology, Scale())
    method, cofactor = own.method or settings.method, own.cofactor or settings.cofactor
    inherited: dict[str, Description] = {}
    if request.reference_transforms and not (method or cofactor):
        stored = json.loads(Path(request.reference_transforms).read_text("utf-8"))
        for name, transform in stored.items():
            if transform.pop("technology", plan.technology) == plan.technology:
                inherited[marker_key(name)] = transform
    if plan.technology == "citeseq" and not (method or cofactor):
        values = plan.preview()
        if values.max(initial=0) < LARGEST_TRANSFORMED and (values % 1).any():
            method = "none"
            plan.notes.append("The proteins are already normalised, so they were not transformed.")
    cofactor = cofactor or plan.default_cofactor
    for channel in plan.channels:
        default = "none" if SCATTER.search(channel.detector) else method or "arcsinh"
        chosen = channel.method or ("arcsinh" if channel.cofactor else default)
        channel.transform = {"method": chosen}
        if chosen == "arcsinh":
            channel.transform["cofactor"] = channel.cofactor or cofactor
        elif chosen == "logicle":
            channel.transform |= settings.logicle.model_dump()
        if not (channel.method or channel.cofactor):
            channel.transform = inherited.get(marker_key(channel.name), channel.transform)


def plan_channels(request: Request) -> Plan:
    """Open the file, and settle its technology and each channel's role, name and transform."""
    if not request.dataset.isdecimal():
        raise WorkflowError(f"Its fcs_dataset is '{request.dataset}', not a number from 1.")
    source = open_source(Path(request.file), int(request.dataset))
    channels, matched = assign_channels(source.detectors, source.stains, request.rows)
    plan = Plan(source, "flow", channels, matched, notes=list(source.notes))
    for channel in plan.markers:
        if np.isnan(source.preview[:, channel.column]).all():
            channel.role, channel.reason = "ignore", "it holds no values"
    if not plan.markers:
        raise WorkflowError("None of its channels is a marker. Name them in the marker sheet.")
    plan.technology = request.transform.technology or _technology(plan)
    _choose_transforms(plan, request)
    return plan


def _spillover(plan: Plan, request: Request) -> compensate.Spillover | None:
    wanted = request.compensation.source
    if path := request.spillover or request.compensation.matrix:
        return compensate.from_table(Path(path))
    if wanted != "file" and plan.gating and plan.gating.spillover:
        return plan.gating.spillover
    found = None if wanted == "workspace" else compensate.from_keywords(plan.source)
    if found is None and wanted != "auto" and plan.technology == "flow":
        raise WorkflowError(f"compensation.source is '{wanted}', but that has no spillover matrix.")
    return found


def _compensation(plan: Plan, request: Request) -> str:
    """Set the plan's compensator, if there is to be one, and say why."""
    is_automatic = request.compensation.source == "auto" and not request.spillover
    if (request.spillover or request.compensation.source) == "none":
        return "none: switched off"
    if any(bare(detector) != detector for detector in plan.source.detectors):
        return "none: a compensated export"
    if is_automatic and plan.technology == "spectral" and not plan.gating:
        return "none: unmixed spectral data"
    spillover = _spillover(plan, request)
    is_fluorescence = plan.technology in ("flow", "spectral")
    if not is_fluorescence and not (
        spillover and set(compensate.find_columns(spillover, plan.source)) - {None}
    ):
        return "none: not fluorescence"
    if spillover is None:
        return "none: the file has no matrix"
    if spillover.is_identity:
        return "none: the matrix is the identity"
    compensator = compensate.align(spillover, plan.source)
    if compensator.was_applied(plan.source.preview):
        finding = f"The values lack the spill that {spillover.origin} predicts"
        if is_automatic and spillover.is_embedded:
            plan.notes.append(
                f"{finding}, so they were taken as already compensated. "
                "`compensation.source: file` applies the matrix anyway."
            )
            return "none: the values are already compensated"
        plan.notes.append(f"{finding}. It was applied as asked: were they already compensated?")
    plan.compensator = compensator
    return f"from {spillover.origin}"


def plan_compensation(plan: Plan, request: Request) -> None:
    """Add the workspace's gates and the spillover matrix."""
    if (workspace := request.cleaning.workspace) and plan.technology != "citeseq":
        # FlowKit takes seconds to import.
        from cytovi_workflow.ingest.workspace import Gating, find_sample

        if (sample := find_sample(workspace, plan.source)) is not None:
            plan.gating = Gating(workspace, plan.source, sample)
        elif workspace.population:
            raise WorkflowError(f"Its file is not in the workspace {workspace.file}.")
    plan.compensation = _compensation(plan, request)
