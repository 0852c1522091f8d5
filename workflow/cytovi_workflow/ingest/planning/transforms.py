"""Each channel's transform: as the sheet, the config or a reference says, or else estimated."""

import json
from collections import defaultdict
from collections.abc import Container, Sequence
from pathlib import Path

import numpy as np

from cytovi_workflow.config.ingest import Scale
from cytovi_workflow.core.markers import marker_key
from cytovi_workflow.ingest.channels import Channel
from cytovi_workflow.ingest.plan import PlannedFile, SamplePlan
from cytovi_workflow.ingest.planning import cofactors
from cytovi_workflow.ingest.request import Request
from cytovi_workflow.ingest.transforms import BEAD_LEVELS, Description

Fits = dict[str, list[cofactors.Fit]]
"""By marker key, each example file's likelihood under every cofactor."""
OPEN = {"method": "arcsinh"}
"""A transform whose cofactor is still to be found."""


def _inherited(path: str, technology: str) -> dict[str, Description]:
    stored = json.loads(Path(path).read_text("utf-8"))
    return {
        marker_key(name): {key: own for key, own in transform.items() if key != BEAD_LEVELS}
        for name, transform in stored.items()
        if transform.pop("technology", technology) == technology
    }


def set_given(plan: SamplePlan, request: Request, is_normalised: bool) -> None:
    """All but the cofactors that nothing states. CITE-seq often comes normalised."""
    settings = request.transform
    own = settings.by_technology.get(plan.technology, Scale())
    method, cofactor = own.method or settings.method, own.cofactor or settings.cofactor
    inherited = {}
    is_stated = bool(method or cofactor)
    if request.reference_transforms:
        inherited = _inherited(request.reference_transforms, plan.technology)
    if plan.technology == "citeseq" and is_normalised and not is_stated:
        method = "none"
        plan.notes.append("The proteins are already normalised, so they were not transformed.")
    for channel in plan.channels:
        default = "none" if channel.is_scatter else method or "arcsinh"
        chosen = channel.method or ("arcsinh" if channel.cofactor else default)
        channel.transform = {"method": chosen}
        if chosen == "arcsinh" and (given := channel.cofactor or cofactor):
            channel.transform["cofactor"] = given
        elif chosen in ("logicle", "biexponential"):
            channel.transform |= getattr(settings, chosen).model_dump()
        theirs = inherited.get(marker_key(channel.name), channel.transform)
        is_left = not (is_stated or channel.method or channel.cofactor)
        if is_left or (channel.transform == OPEN and theirs["method"] == "arcsinh"):
            channel.transform = dict(theirs)


def reference_problem(plan: SamplePlan, request: Request) -> str | None:
    """A reference built from transformed files cannot say how to transform raw ones."""
    if not (request.reference_transforms and request.transform.check):
        return None
    stored = _inherited(request.reference_transforms, plan.technology)
    raw = [c for c in plan.antibodies if c.is_raw and c.transform["method"] == "none"]
    if not any(stored.get(marker_key(channel.name)) == channel.transform for channel in raw):
        return None
    return (
        "The values look raw, but the reference's files were transformed before it was built. "
        "Give the transform that they had, as in `transform: {method: arcsinh, cofactor: 150}`. "
        "If they were raw too, set `transform: {check: false}`."
    )


def _estimated(plan: SamplePlan) -> list[Channel]:
    """Counts keep their constant: it is the field's convention, and counts have no gain."""
    return [channel for channel in plan.antibodies if channel.is_raw and plan.is_fluorescence]


def _top_of_range(file: PlannedFile) -> float:
    """Infinite where the file does not tell it, as after most converters."""
    ceilings = file.source.ceilings
    tops = sorted(ceilings.get(channel.column, (0, np.inf))[1] for channel in _estimated(file.plan))
    return tops[len(tops) // 2] if tops and len(ceilings) > 0.8 * len(file.channels) else np.inf


def fit_examples(examples: Sequence[PlannedFile]) -> tuple[float, Fits]:
    """The instrument's cofactor, and how well each marker fits each cofactor."""
    fits = defaultdict(list)
    for file in examples:
        if channels := _estimated(file.plan):
            values = file.compensated_preview()
        for channel in channels:
            if (fit := cofactors.fit_marker(values[:, channel.column])) is not None:
                fits[marker_key(channel.name)].append(fit)
    constant = cofactors.CONSTANTS[examples[0].technology]
    top = min(map(_top_of_range, examples))
    return cofactors.instrument_cofactor(fits.values(), constant, top), fits


def set_cofactors(
    groups: Sequence[tuple[list[SamplePlan], float, Fits]], fixed: Container[str]
) -> None:
    """A marker gets one cofactor in all groups with the same technology and instrument's cofactor.

    The markers with the keys `fixed` keep the instrument's.
    """
    panels = defaultdict(list)
    for plans, usual, fits in groups:
        for key, own in fits.items():
            if key not in fixed:
                panels[plans[0].technology, usual, key].append(own)
    chosen = {marker: cofactors.marker_cofactor(own, marker[1]) for marker, own in panels.items()}
    for plans, usual, _ in groups:
        for plan in plans:
            plan.default_cofactor = usual
            for channel in plan.channels:
                if channel.transform == OPEN:
                    marker = plan.technology, usual, marker_key(channel.name)
                    channel.transform["cofactor"] = chosen.get(marker, usual)
