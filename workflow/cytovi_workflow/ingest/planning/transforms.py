"""Each channel's transform: as the sheet, the config or a reference says, or else estimated."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from cytovi_workflow.config.ingest import Scale
from cytovi_workflow.core.markers import marker_key
from cytovi_workflow.ingest.channels import Channel
from cytovi_workflow.ingest.plan import PlannedFile, SamplePlan
from cytovi_workflow.ingest.planning import cofactors
from cytovi_workflow.ingest.request import Request
from cytovi_workflow.ingest.transforms import Description

Fits = dict[str, list[np.ndarray]]
"""By marker key, each example file's likelihood under every cofactor."""
OPEN = {"method": "arcsinh"}
"""A transform whose cofactor is still to be found."""


def _inherited(path: str, technology: str) -> dict[str, Description]:
    stored = json.loads(Path(path).read_text("utf-8"))
    return {
        marker_key(name): transform
        for name, transform in stored.items()
        if transform.pop("technology", technology) == technology
    }


def set_given(plan: SamplePlan, request: Request, is_normalised: bool) -> None:
    """All but the cofactors that nothing states. CITE-seq often comes normalised."""
    settings = request.transform
    own = settings.by_technology.get(plan.technology, Scale())
    method, cofactor = own.method or settings.method, own.cofactor or settings.cofactor
    inherited = {}
    if request.reference_transforms and not (method or cofactor):
        inherited = _inherited(request.reference_transforms, plan.technology)
    if plan.technology == "citeseq" and is_normalised and not (method or cofactor):
        method = "none"
        plan.notes.append("The proteins are already normalised, so they were not transformed.")
    plan.default_cofactor = cofactor or 0
    for channel in plan.channels:
        default = "none" if channel.is_scatter else method or "arcsinh"
        chosen = channel.method or ("arcsinh" if channel.cofactor else default)
        channel.transform = {"method": chosen}
        if chosen == "arcsinh" and (given := channel.cofactor or cofactor):
            channel.transform["cofactor"] = given
        elif chosen in ("logicle", "biexponential"):
            channel.transform |= getattr(settings, chosen).model_dump()
        if not (channel.method or channel.cofactor):
            channel.transform = dict(inherited.get(marker_key(channel.name), channel.transform))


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


def fit_examples(examples: Iterable[PlannedFile]) -> Fits:
    fits = defaultdict(list)
    for file in examples:
        if channels := _estimated(file.plan):
            values = file.compensated_preview()
        for channel in channels:
            if (fit := cofactors.likelihoods(values[:, channel.column])) is not None:
                fits[marker_key(channel.name)].append(fit)
    return fits


def set_cofactors(groups: Sequence[tuple[list[SamplePlan], Fits]]) -> None:
    """A marker gets one cofactor in all panels of a technology that are on one scale."""
    pooled: dict[tuple[str, float], dict[str, list[list[np.ndarray]]]]
    pooled = defaultdict(lambda: defaultdict(list))
    scales = []
    for plans, fits in groups:
        technology = plans[0].technology
        usual = cofactors.instrument_cofactor(fits.values(), cofactors.CONSTANTS[technology])
        scales.append((technology, usual))
        for key, own in fits.items():
            pooled[technology, usual][key].append(own)
    chosen = {
        scale: {key: cofactors.marker_cofactor(own, scale[1]) for key, own in fits.items()}
        for scale, fits in pooled.items()
    }
    for (plans, _), scale in zip(groups, scales, strict=True):
        for plan in plans:
            plan.default_cofactor = plan.default_cofactor or scale[1]
            own = {
                c.column: chosen.get(scale, {}).get(marker_key(c.name)) for c in _estimated(plan)
            }
            for channel in plan.channels:
                if channel.transform == OPEN:
                    channel.transform["cofactor"] = own.get(channel.column) or scale[1]
