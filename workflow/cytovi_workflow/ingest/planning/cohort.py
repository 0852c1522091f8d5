"""Make the plan. Files with the same channels are judged together, and treated alike."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

from cytovi_workflow.core.errors import WorkflowError, some
from cytovi_workflow.core.markers import marker_key
from cytovi_workflow.formats.source import Source
from cytovi_workflow.ingest.channels import assign_channels, find_channel, row_problems
from cytovi_workflow.ingest.cleaning.decide import decide
from cytovi_workflow.ingest.controls.choosing import Matrices
from cytovi_workflow.ingest.controls.matrix import Matrix
from cytovi_workflow.ingest.controls.unmixing import seen_through
from cytovi_workflow.ingest.labels import read_labels
from cytovi_workflow.ingest.mass import barcodes, baseline, spillover
from cytovi_workflow.ingest.plan import CohortPlan, Opener, PlannedFile, SamplePlan, open_request
from cytovi_workflow.ingest.planning import contents, scale, spill, technology, transforms
from cytovi_workflow.ingest.request import Request

MOST_EXAMPLES = 24
"""The files of a group that its cofactors and cleaning rules are fitted to."""


def _grouped(names: Iterable[str], key: Callable[[str], Hashable]) -> list[list[str]]:
    groups = defaultdict(list)
    for name in names:
        groups[key(name)].append(name)
    return list(groups.values())


def _missing(path: Path) -> str:
    same = [o.name for o in path.parent.glob("*") if o.name.casefold() == path.name.casefold()]
    return f"The file {path} is missing" + (f": did you mean '{same[0]}'?" if same else ".")


class _Planner:
    """Keeps a few files open at a time, and only summaries of the rest."""

    def __init__(self, requests: Mapping[str, Request], open_file: Opener) -> None:
        self.requests, self.reads_paths = requests, open_file is open_request
        self.open_file, self.source = open_file, lru_cache(MOST_EXAMPLES)(self._open)
        self.matrices = Matrices()
        self.from_controls: dict[str, tuple[Matrix | None, list[str]]] = {}
        self.plans: dict[str, SamplePlan] = {}
        self.by_problem: dict[str, list[str]] = defaultdict(list)
        self.absent: dict[str, set[str]] = {}
        self.content: dict[str, bytes] = {}
        self.guesses: dict[str, technology.Guess] = {}
        self.spreads: dict[str, scale.Spread] = {}
        self.evidence: dict[str, spill.Evidence] = {}
        self.beads: dict[str, baseline.Seen] = {}
        self.mass_matrices: spillover.Known = {}
        self.matched_rows: set[str] = set()
        self.fixed_markers: set[str] = set()
        self.is_gated = False

    @contextmanager
    def _noting(self, *names: str) -> Iterator[None]:
        try:
            yield
        except WorkflowError as error:
            self.by_problem[str(error)] += names

    def _note(self, problems: Mapping[str, str]) -> None:
        for name, problem in problems.items():
            self.by_problem[problem].append(name)

    def _open(self, name: str) -> Source:
        source = self.open_file(self.requests[name])
        if name not in self.from_controls:
            self.from_controls[name] = self.matrices.of(self.requests[name], source)
        return seen_through(self.from_controls[name][0], source)

    def _file(self, name: str) -> PlannedFile:
        file = PlannedFile(self.source(name), self.plans[name])
        if name in self.evidence and file.plan.compensates:
            file.compensator = self.evidence[name].compensator
        return file

    def _survey(self, name: str, request: Request) -> None:
        paths = [path for path in request.paths if self.reads_paths or path != request.file]
        self.absent[name] = absent = {path for path in paths if not Path(path).is_file()}
        for path in sorted(absent):
            self.by_problem[_missing(Path(path))].append(name)
        if self.reads_paths and not request.file:
            raise WorkflowError("The column 'file' is blank.")
        if absent & {
            request.file,
            request.reference_transforms,
            *(c.file for c in request.controls),
        }:
            return
        source = self.source(name)
        channels, matched = assign_channels(source.detectors, source.stains, request.rows)
        self.matched_rows |= matched
        matrix, notes = self.from_controls[name]
        plan = SamplePlan(channels=channels, matrix=matrix, notes=source.notes + notes)
        file = PlannedFile(source, plan)
        barcode = ""
        if request.barcodes and request.barcodes not in absent:
            barcode = barcodes.check_pool(source.preview, channels, request)
        contents.leave_out_empty(file)
        if not file.markers:
            raise WorkflowError("None of its channels is a marker. Name them in the marker sheet.")
        self.plans[name] = file.plan
        described = repr((source.n_events, source.stains)).encode() + barcode.encode()
        self.content[name] = hashlib.sha256(described + source.preview.tobytes()).digest()
        stated = request.transform.technology
        self.guesses[name] = technology.Guess(stated, True) if stated else technology.guess(file)
        file.plan.technology = self.guesses[name].technology
        self.spreads[name] = scale.Spread.of(file)
        if file.technology == "cytof":
            self.beads[name] = baseline.survey(file)
        with self._noting(name):
            technology.refuse_raw_spectra(file)
        if request.labels and request.labels not in absent:
            with self._noting(name):
                read_labels(Path(request.labels), source.n_events)
        for gate in request.cleaning.gates:
            with self._noting(name):
                gated = find_channel(channels, gate.channel)
                if gate.transformed:  # An estimate would move the gate.
                    self.fixed_markers.add(marker_key(gated.name))

    def _on_one_scale(self, names: list[str]) -> list[list[str]]:
        """Only a file's panel can say that it is meant to be on another scale."""

        def apart(group: list[str]) -> list[str]:
            return scale.off_scale({name: self.spreads[name] for name in group})

        if not (self.plans[names[0]].is_fluorescence and apart(names)):
            return [names]
        panels = _grouped(names, lambda name: self.requests[name].panel)
        problem = (
            f"The values are over {scale.FURTHEST_SCALES} times larger or smaller than in other "
            "files with the same channels. If another instrument measured them, give them a "
            "`panel` of their own in the sample sheet. If not, set `transform: {check: false}`."
        )
        for group in panels if self.requests[names[0]].transform.check else []:
            self._note(dict.fromkeys(apart(group), problem))
        return panels

    def _plan_values(self, names: list[str]) -> None:
        plans = {name: self.plans[name] for name in names}
        spreads = {name: self.spreads[name] for name in names}
        is_normalised = {spread.look for spread in spreads.values()} - {""} == {"transformed"}
        for name, plan in plans.items():
            transforms.set_given(plan, self.requests[name], is_normalised)
        self._note(scale.mark_transformed(plans, spreads, self.requests[names[0]].transform.check))
        for name in names:
            request = self.requests[name]
            if problem := transforms.reference_problem(plans[name], request):
                self.by_problem[problem].append(name)
            if self.absent[name] <= {request.labels}:
                with self._noting(name):
                    file = self._file(name)
                    if file.technology == "cytof":
                        spillover.use_controls(file.plan, request, self.mass_matrices)
                    file.gating = spill.find_gating(file, request)
                    self.is_gated |= file.gating is not None
                    if found := spill.propose(file, request):
                        self.evidence[name] = found
        evidence = {name: self.evidence[name] for name in names if name in self.evidence}
        self._note(spill.settle(plans, evidence, lambda name: self.source(name).preview))

    def _examples(self, names: list[str]) -> list[PlannedFile]:
        """Chosen by content, so that neither names nor the sheet's order matter."""
        return [
            self._file(name) for name in sorted(names, key=self.content.__getitem__)[:MOST_EXAMPLES]
        ]

    def _cohort_problems(self) -> Iterator[str]:
        for names in _grouped(self.content, self.content.__getitem__):
            if len(names) > 1:
                is_pool = self.plans[names[0]].with_role("barcode")
                hint = " A pool needs its key as `barcodes`, and another barcode for each sample."
                twice = f"Samples {some(names)} are the same file twice, or copies of one file."
                yield twice + hint * bool(is_pool)
        if all(request.transform.check for request in self.requests.values()):
            yield from scale.mixture_problems(self.plans)
        rows = dict.fromkeys(row for request in self.requests.values() for row in request.rows)
        yield from dict.fromkeys(text for row in rows for text in row_problems(row))
        unmatched = [row.channel for row in rows if row.channel not in self.matched_rows]
        if unmatched and len(self.plans) == len(self.requests):
            yield f"The marker sheet names channels that its samples lack: {some(unmatched, 20)}."
        workspace = next((request.cleaning.workspace for request in self.requests.values()), None)
        if workspace and not self.is_gated and not self.by_problem:
            yield f"No file of the sample sheet is in {workspace.file}."

    def plan(self) -> CohortPlan:
        plans = self.plans
        for name, request in self.requests.items():
            with self._noting(name):
                self._survey(name, request)
        contents.name_constant_markers(plans)
        contents.keep_screened_apart(plans)

        groups = []
        for names in _grouped(plans, lambda name: tuple(c.detector for c in plans[name].channels)):
            with self._noting(*names):
                settled = technology.settle({name: self.guesses[name] for name in names})
                for name in names:
                    plans[name].technology = settled[name]
            for alike in _grouped(names, lambda name: plans[name].technology):
                groups += self._on_one_scale(alike)
        fitted = []
        for names in groups:
            self._plan_values(names)
            fits = transforms.fit_examples(self._examples(names))
            fitted.append(([plans[name] for name in names], *fits))
        transforms.set_cofactors(fitted, self.fixed_markers)
        baseline.settle(plans, self.requests, self.beads, self._file)

        for group in groups:
            for names in _grouped(group, lambda name: tuple(c.role for c in plans[name].channels)):
                with self._noting(*names):
                    rules = decide(self._examples(names), self.requests[names[0]].cleaning)
                    for name in names:
                        plans[name].cleaning = rules
        problems = list(self._cohort_problems())
        return CohortPlan(samples=plans, by_problem=self.by_problem, cohort_problems=problems)


def plan_cohort(requests: Mapping[str, Request], open_file: Opener = open_request) -> CohortPlan:
    """The plan for each named sample, and every problem that must stop the run."""
    return _Planner(requests, open_file).plan()


def plan_alone(request: Request, open_file: Opener = open_request) -> SamplePlan:
    """The plan of a cohort of one."""
    plan = plan_cohort({"": request}, open_file)
    if plan.by_problem:
        raise WorkflowError(" ".join(plan.by_problem))
    return plan.samples[""]
