"""Find every problem with a cohort's inputs from headers and a few thousand events a file."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path

from cytovi_workflow.config.model import Model
from cytovi_workflow.core.errors import WorkflowError, some
from cytovi_workflow.core.markers import marker_key
from cytovi_workflow.ingest import suitability
from cytovi_workflow.ingest.channels import find_channel, row_problems
from cytovi_workflow.ingest.labels import read_labels
from cytovi_workflow.ingest.plan import Plan, plan_channels, plan_compensation
from cytovi_workflow.ingest.request import SCOPES, Inputs, Request
from cytovi_workflow.reference.description import Description
from cytovi_workflow.sheets.samples import Sample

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


def scope_problems(samples: Sequence[Sample], inputs: Inputs) -> Iterator[str]:
    """Marker rows and gates that name a panel, batch or sample that does not exist."""
    named = [
        ("marker sheet", scope, getattr(row, scope)) for row in inputs.rows for scope in SCOPES
    ]
    named += [("gate", "panel", panel) for gate in inputs.cleaning.gates for panel in gate.panels]
    known = {scope: {sample.columns[scope] for sample in samples} for scope in SCOPES}
    for where, scope, name in dict.fromkeys(named):
        if name and name not in known[scope]:
            hint = _hint(name, known[scope])
            yield f"A {where} names the {scope} '{name}', which is not in the sample sheet{hint}"


class Survey:
    """What the cohort's files show. No file's events outlive its turn."""

    def __init__(self, samples: Sequence[Sample], inputs: Inputs) -> None:
        self.by_problem: dict[str, list[str]] = defaultdict(list)
        self.markers: dict[str, dict[str, str]] = {}
        self.contents: dict[object, list[str]] = defaultdict(list)
        self.technologies: dict[object, dict[str, str]] = defaultdict(dict)
        self.looks: dict[object, list[tuple[str, str, str | None]]] = defaultdict(list)
        self.rows: dict[str, bool] = {}
        self.row_problems: dict[str, None] = {}
        self.is_gated = False
        for sample in samples:
            request = inputs.request(sample)
            self.row_problems |= {text: None for row in request.rows for text in row_problems(row)}
            self._visit(sample.name, request)

    @contextmanager
    def _noting(self, name: str) -> Iterator[None]:
        try:
            yield
        except WorkflowError as error:
            self.by_problem[str(error)].append(name)

    def _visit(self, name: str, request: Request) -> None:
        missing = [path for path in request.paths if not Path(path).is_file()]
        for path in missing:
            siblings = [other.name for other in Path(path).parent.glob("*")]
            same = [other for other in siblings if other.casefold() == Path(path).name.casefold()]
            hint = f": did you mean '{same[0]}'?" if same else "."
            self.by_problem[f"The file {path} is missing{hint}"].append(name)
        if not request.file:
            self.by_problem["The column 'file' is blank."].append(name)
        if not request.file or {request.file, request.reference_transforms} & set(missing):
            return
        with self._noting(name):
            plan = plan_channels(request)
            self._note(name, request, plan)
            if request.labels and request.labels not in missing:
                with self._noting(name):
                    read_labels(Path(request.labels), plan.source.n_events)
            for gate in request.cleaning.gates:
                with self._noting(name):
                    find_channel(plan.channels, gate.channel)
            if set(missing) <= {request.labels}:
                with self._noting(name):
                    plan_compensation(plan, request)
            self.is_gated |= plan.gating is not None
            if suitability.needs_unmixing(plan):
                raise WorkflowError("These are raw spectral detectors. Export unmixed files.")
            if request.transform.check:
                look = suitability.values_look(plan)
                problem = suitability.transform_problem(plan, look)
                self.looks[tuple(plan.source.detectors)].append((name, look, problem))

    def _note(self, name: str, request: Request, plan: Plan) -> None:
        source = plan.source
        self.markers[name] = {marker_key(channel.name): channel.name for channel in plan.markers}
        digest = hashlib.sha256(source.preview.tobytes()).digest()
        self.contents[source.n_events, digest, *source.stains].append(name)
        if request.transform.technology is None:
            layout = (*source.detectors, source.keywords.get("$CYT"), source.is_sequenced)
            self.technologies[layout].setdefault(plan.technology, name)
        for row in request.rows:
            self.rows[row.channel] = self.rows.get(row.channel) or row.channel in plan.matched_rows

    def problems(self, is_complete: bool) -> Iterator[str]:
        by_problem = dict(self.by_problem)
        for files in self.looks.values():
            # One bright or bead-filled file among raw ones can look like channel numbers.
            is_rare = 2 * sum(look == "channels" for _, look, _ in files) <= len(files)
            for name, look, problem in files:
                if problem and not (look == "channels" and is_rare):
                    by_problem.setdefault(problem, []).append(name)
        for problem, names in by_problem.items():
            yield f"Sample{'s' * (len(names) > 1)} {some(names)}: {problem}"
        for names in self.contents.values():
            if len(names) > 1:
                yield f"Samples {some(names)} are the same file twice, or copies of one file."
        for examples in self.technologies.values():
            if len(examples) > 1:
                readings = " and ".join(f"'{name}' as {kind}" for kind, name in examples.items())
                yield f"Files with the same channels read {readings}. Set transform.technology."
        yield from self.row_problems
        unmatched = [channel for channel, matched in self.rows.items() if not matched]
        if unmatched and is_complete:
            yield f"The marker sheet names channels that its samples lack: {some(unmatched, 20)}."

    def backbone_problems(self, model: Model) -> Iterator[str]:
        panels = _groups((frozenset(keys), name) for name, keys in self.markers.items())
        names = {key: name for markers in self.markers.values() for key, name in markers.items()}
        for marker in model.encoder_markers or []:
            lacking = [
                name for name, keys in self.markers.items() if marker_key(marker) not in keys
            ]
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


def input_problems(samples: Sequence[Sample], inputs: Inputs, model: Model) -> list[str]:
    survey = Survey(samples, inputs)
    is_complete = len(survey.markers) == len(samples)
    problems = [
        *sheet_problems(samples, model),
        *scope_problems(samples, inputs),
        *survey.problems(is_complete),
    ]
    # A reference brings its own backbone.
    if inputs.reference:
        measured = {name: list(own.values()) for name, own in survey.markers.items()}
        problems += Description.read(Path(inputs.reference)).marker_problems(measured)
    elif survey.markers:
        problems += survey.backbone_problems(model)
    if inputs.cleaning.workspace and not survey.is_gated and not problems:
        problems.append(f"No file of the sample sheet is in {inputs.cleaning.workspace.file}.")
    return problems
