"""Every problem of a cohort's sheets, files and comparisons, before any work is queued."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from cytovi_workflow.analyses.differential.design import design_problems
from cytovi_workflow.config.differential import Comparison
from cytovi_workflow.config.model import Model
from cytovi_workflow.core.errors import some
from cytovi_workflow.core.markers import marker_key
from cytovi_workflow.ingest.plan import CohortPlan
from cytovi_workflow.ingest.problems import grouped, nearest, refuse, scope_problems, sheet_problems
from cytovi_workflow.ingest.request import IngestSettings, marker_classes
from cytovi_workflow.reference.description import Description
from cytovi_workflow.sheets.samples import Sample

Markers = Mapping[str, Mapping[str, str]]
"""By sample, the name of each marker key."""
SMALLEST_BACKBONE = 3


def _backbone_problems(measured: Markers, model: Model) -> Iterator[str]:
    panels = grouped((frozenset(keys), name) for name, keys in measured.items())
    names = {key: name for markers in measured.values() for key, name in markers.items()}
    for marker in model.encoder_markers or []:
        lacking = [name for name, keys in measured.items() if marker_key(marker) not in keys]
        if marker_key(marker) not in names:
            yield f"No file has the encoder marker '{marker}'{nearest(marker, names.values())}"
        elif lacking:
            yield f"The encoder marker '{marker}' is not measured in {some(lacking)}."
    shared = frozenset.intersection(*panels)
    if len(panels) > 1 and len(shared) < SMALLEST_BACKBONE and not model.encoder_markers:
        listed = "; ".join(
            f"{some(samples, 2)}: {', '.join(sorted(names[key] for key in keys))}"
            for keys, samples in list(panels.items())[:8]
        )
        found = some(sorted(names[key] for key in shared))
        found = f"the only shared markers are {found}" if found else "no shared markers"
        yield (
            f"The backbone is too small: {found}, and all samples "
            f"need {SMALLEST_BACKBONE} in common. In the marker sheet, give one "
            "name to one marker, or give scatter the role `marker`. To go on with fewer, list "
            f"them in model.encoder_markers. Markers by sample: {listed}."
        )


def _class_problems(classes: Mapping[str, str], measured: Markers) -> Iterator[str]:
    names = {key: name for markers in measured.values() for key, name in markers.items()}
    for marker, given in classes.items():
        if given not in ("type", "state"):
            yield f"Marker sheet, '{marker}': the marker_class '{given}' is not type or state."
        elif names and marker_key(marker) not in names:
            hint = nearest(marker, names.values())
            yield (
                f"Marker sheet: '{marker}' has a marker_class, but no file has a marker of that "
                f"name. Name it in the row's `marker`, or clear the class{hint}"
            )


def input_problems(
    samples: Sequence[Sample], settings: IngestSettings, model: Model, plan: CohortPlan | None
) -> list[str]:
    """Without a plan, those that the sheets alone show."""
    measured = {
        name: {marker_key(channel.name): channel.name for channel in own.markers}
        for name, own in (plan.samples.items() if plan else ())
    }
    problems = [*sheet_problems(samples, model), *scope_problems(samples, settings)]
    problems += plan.problems if plan else []
    problems += _class_problems(marker_classes(settings.rows, samples), measured)
    # A reference brings its own backbone.
    if settings.reference:
        names = {name: list(own.values()) for name, own in measured.items()}
        problems += Description.read(Path(settings.reference)).marker_problems(names)
    elif measured:
        problems += _backbone_problems(measured, model)
    return problems


def check_cohort(
    samples: Sequence[Sample],
    settings: IngestSettings,
    model: Model,
    comparisons: dict[str, Comparison],
    plan: CohortPlan | None,
) -> None:
    """Raises an error that lists every problem."""
    problems = input_problems(samples, settings, model, plan)
    measured = {
        name: (own.technology, frozenset(marker_key(marker.name) for marker in own.markers))
        for name, own in (plan.samples if plan and not problems else {}).items()
    }
    refuse(problems + design_problems(samples, comparisons, model.covariates, measured))
