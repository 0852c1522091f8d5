"""What the sheets alone show to be wrong, for preflight and for notebooks."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from difflib import get_close_matches

from cytovi_workflow.config.model import Model
from cytovi_workflow.core.errors import WorkflowError, some
from cytovi_workflow.core.markers import marker_key
from cytovi_workflow.ingest.request import SCOPES, IngestSettings
from cytovi_workflow.sheets.controls import Control, controls_of
from cytovi_workflow.sheets.samples import Sample

PLAIN_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


def nearest(name: str, choices: Iterable[str]) -> str:
    by_folded = {choice.casefold(): choice for choice in choices}
    close = get_close_matches(name.casefold(), by_folded, 1)
    return f": did you mean '{by_folded[close[0]]}'?" if close else "."


def grouped[T](pairs: Iterable[tuple[T, str]]) -> dict[T, list[str]]:
    groups = defaultdict(list)
    for key, name in pairs:
        groups[key].append(name)
    return groups


def sheet_problems(samples: Sequence[Sample], model: Model) -> Iterator[str]:
    for name, files in grouped((sample.name, sample.file) for sample in samples).items():
        if not name:
            yield f"The sample sheet has no sample name for the file {some(files)}."
        elif len(files) > 1:
            yield f"Duplicate sample '{name}': it is in the sample sheet {len(files)} times."
    for column in dict.fromkeys(["batch", "panel", *model.covariates]):
        if column not in samples[0].columns:
            hint = nearest(column, samples[0].columns)
            yield f"The model's covariate '{column}' is not a column of the sample sheet{hint}"
            continue
        by_value = grouped((sample.columns[column], sample.name) for sample in samples)
        if "" in by_value and (column != "panel" or len(by_value) > 1):
            yield f"The column '{column}' is blank for {some(by_value[''])}."
        for spellings in grouped((value.casefold(), value) for value in by_value).values():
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
    named += [("control", s, getattr(c, s)) for c in settings.controls for s in ("panel", "batch")]
    known = {scope: {sample.columns[scope] for sample in samples} for scope in SCOPES}
    for where, scope, name in dict.fromkeys(named):
        if name and name not in known[scope]:
            hint = nearest(name, known[scope])
            yield f"A {where} names the {scope} '{name}', which is not in the sample sheet{hint}"
    yield from _lacking_controls(samples, settings.controls)


def _lacking_controls(samples: Sequence[Sample], controls: Sequence[Control]) -> Iterator[str]:
    """Batches without a single stain that other batches of their panel have."""
    for sample in {(s.panel, s.batch): s for s in samples if not s.spillover}.values():
        stains = [c for c in controls if c.kind != "unstained" and c.panel in ("", sample.panel)]
        own = {marker_key(control.marker) for control in controls_of(sample, stains)}
        if lacking := [c.marker for c in stains if marker_key(c.marker) not in own]:
            yield (
                f"Batch '{sample.batch}' has no control for {some(lacking)}. Add it to the sheet, "
                "or leave the `batch` of another batch's control blank to use that for all."
            )


def refuse(problems: Sequence[str]) -> None:
    if problems:
        heading = f"Preflight found {len(problems)} problem{'s' * (len(problems) > 1)}:"
        raise WorkflowError("\n- ".join([heading, *problems]))
