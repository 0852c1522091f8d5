"""Every problem of a cohort's sheets, files and comparisons, before any work is queued."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path

from cytovi_workflow.analyses.differential.design import design_problems
from cytovi_workflow.config.differential import Comparison
from cytovi_workflow.config.model import Model
from cytovi_workflow.core.errors import WorkflowError, some
from cytovi_workflow.core.markers import marker_key
from cytovi_workflow.ingest.plan import CohortPlan
from cytovi_workflow.ingest.planning.summary import summarise
from cytovi_workflow.ingest.request import SCOPES, IngestSettings, marker_classes
from cytovi_workflow.reference.description import Description
from cytovi_workflow.sheets.samples import Sample

Markers = Mapping[str, Mapping[str, str]]
"""By sample, the name of each marker key."""
SMALLEST_BACKBONE = 3
PLAIN_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


def _hint(name: str, choices: Iterable[str]) -> str:
    by_folded = {choice.casefold(): choice for choice in choices}
    close = get_close_matches(name.casefold(), by_folded, 1)
    return f": did you mean '{by_folded[close[0]]}'?" if close else "."


def _groups[T](pairs: Iterable[tuple[T, str]]) -> dict[T, list[str]]:
    groups = defaultdict(list)
    for key, name in pairs:
        groups[key].append(name)
    return groups


def sheet_problems(samples: Sequence[Sample], model: Model) -> Iterator[str]:
    for name, files in _groups((sample.name, sample.file) for sample in samples).items():
        if not name:
            yield f"The sample sheet has no sample name for the file {some(files)}."
        elif len(files) > 1:
            yield f"Duplicate sample '{name}': it is in the sample sheet {len(files)} times."
    for column in dict.fromkeys(["batch", "panel", *model.covariates]):
        if column not in samples[0].columns:
            hint = _hint(column, samples[0].columns)
            yield f"The model's covariate '{column}' is not a column of the sample sheet{hint}"
            continue
        by_value = _groups((sample.columns[column], sample.name) for sample in samples)
        if "" in by_value and (column != "panel" or len(by_value) > 1):
            yield f"The column '{column}' is blank for {some(by_value[''])}."
        for spellings in _groups((value.casefold(), value) for value in by_value).values():
            if len(spellings) > 1:
                yield f"The column '{column}' has {some(spellings)}, which differ only in case."
        for value in filter(None, by_value) if column in model.continuous_covariates else []:
            if not PLAIN_NUMBER.fullmatch(value):
                yield f"The continuous covariate '{column}' holds '{value}', not a plain number."


def scope_problems(samples: Sequence[Sample], settings: IngestSettings) -> Iterator[str]:
    """Marker rows and gates that name a panel, batch or sample that does not exist."""
    named = [
        ("marker sheet", scope, getattr(row, scope)) for row in settings.rows for scope in SCOPES
    ]
    named += [("gate", "panel", panel) for gate in settings.cleaning.gates for panel in gate.panels]
    known = {scope: {sample.columns[scope] for sample in samples} for scope in SCOPES}
    for where, scope, name in dict.fromkeys(named):
        if name and name not in known[scope]:
            hint = _hint(name, known[scope])
            yield f"A {where} names the {scope} '{name}', which is not in the sample sheet{hint}"


def _backbone_problems(measured: Markers, model: Model) -> Iterator[str]:
    panels = _groups((frozenset(keys), name) for name, keys in measured.items())
    names = {key: name for markers in measured.values() for key, name in markers.items()}
    for marker in model.encoder_markers or []:
        lacking = [name for name, keys in measured.items() if marker_key(marker) not in keys]
        if marker_key(marker) not in names:
            yield f"No file has the encoder marker '{marker}'{_hint(marker, names.values())}"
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
            hint = _hint(marker, names.values())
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


def refuse(problems: Sequence[str]) -> None:
    if problems:
        heading = f"Preflight found {len(problems)} problem{'s' * (len(problems) > 1)}:"
        raise WorkflowError("\n- ".join([heading, *problems]))


def check_cohort(
    samples: Sequence[Sample],
    settings: IngestSettings,
    model: Model,
    comparisons: dict[str, Comparison],
    plan: CohortPlan | None,
) -> str:
    """The plan in words, or an error that lists every problem."""
    problems = input_problems(samples, settings, model, plan)
    refuse(problems + design_problems(samples, comparisons, model.covariates))
    return summarise(plan.samples) if plan else ""
