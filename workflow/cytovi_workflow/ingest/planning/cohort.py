"""Make the plan. Files with the same channels are judged together, and treated alike."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache

from pydantic import BaseModel

from cytovi_workflow.config.cleaning import Cleaning
from cytovi_workflow.core.errors import WorkflowError, some
from cytovi_workflow.formats.source import Source
from cytovi_workflow.ingest.channels import row_problems
from cytovi_workflow.ingest.cleaning.decide import decide
from cytovi_workflow.ingest.cleaning.rules import Rules
from cytovi_workflow.ingest.controls.choosing import Matrices
from cytovi_workflow.ingest.controls.unmixing import seen_through
from cytovi_workflow.ingest.mass import baseline, spillover
from cytovi_workflow.ingest.plan import CohortPlan, Opener, PlannedFile, SamplePlan, open_request
from cytovi_workflow.ingest.planning import contents, scale, spill, technology, transforms
from cytovi_workflow.ingest.planning.memory import Memory
from cytovi_workflow.ingest.planning.survey import Draft, Findings, Proposal, Survey
from cytovi_workflow.ingest.request import Request

MOST_EXAMPLES = 24
"""The files of a group that its cofactors and cleaning rules are fitted to."""


def _grouped(names: Iterable[str], key: Callable[[str], Hashable]) -> list[list[str]]:
    groups = defaultdict(list)
    for name in names:
        groups[key(name)].append(name)
    return list(groups.values())


class _Planner:
    """Keeps a few files open at a time, and only summaries of the rest."""

    def __init__(
        self, requests: Mapping[str, Request], open_file: Opener, memory: Memory | None
    ) -> None:
        self.requests, self.reads_paths = requests, open_file is open_request
        self.opened = lru_cache(MOST_EXAMPLES)(lambda name: open_file(requests[name]))
        self.memory, self.matrices = memory, Matrices()
        self.mass_matrices: spillover.Known = {}
        self.surveys: dict[str, Survey] = {}
        self.drafts: dict[str, Draft] = {}
        self.plans: dict[str, SamplePlan] = {}
        self.by_problem: dict[str, list[str]] = defaultdict(list)
        self.evidence: dict[str, spill.Evidence] = {}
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

    def _note_all(self, name: str, findings: Findings) -> None:
        for problem in findings.problems:
            self.by_problem[problem].append(name)

    def _recall[T](self, find: Callable[[], T], names: list[str], *given: BaseModel) -> T:
        """`find` may rest on these samples' files, requests and plans so far, and on `given`."""
        if not self.memory:
            return find()
        plans = [self.plans[name] for name in names if name in self.plans]
        return self.memory.recall(find, names, (one.model_dump_json() for one in (*plans, *given)))

    def source(self, name: str) -> Source:
        return seen_through(self.plans[name].matrix, self.opened(name))

    def _file(self, name: str) -> PlannedFile:
        file = PlannedFile(self.source(name), self.plans[name])
        if name in self.evidence and file.plan.compensates:
            file.compensator = self.evidence[name].compensator
        return file

    def _survey(self, name: str, request: Request) -> None:
        def survey() -> Survey:
            found = Survey()
            with found.noting():
                if found.can_open(request, self.reads_paths):
                    matrix, notes = self.matrices.of(request, self.opened(name))
                    found.look_at(request, seen_through(matrix, self.opened(name)), matrix, notes)
            return found

        self.surveys[name] = found = self._recall(survey, [name])
        self._note_all(name, found)
        if found.draft:
            self.drafts[name], self.plans[name] = found.draft, found.draft.plan

    def _propose(self, name: str, request: Request) -> None:
        def propose() -> Proposal:
            found = Proposal(plan=self.plans[name])
            with found.noting():
                found.look_at(request, self.source(name), self.mass_matrices)
            return found

        found = self._recall(propose, [name])
        self._note_all(name, found)
        self.plans[name] = found.plan
        self.is_gated |= found.is_gated
        if found.evidence:
            self.evidence[name] = found.evidence

    def _on_one_scale(self, names: list[str]) -> list[list[str]]:
        """Only a file's panel can say that it is meant to be on another scale."""

        def apart(group: list[str]) -> list[str]:
            return scale.off_scale({name: self.drafts[name].spread for name in group})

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
        spreads = {name: self.drafts[name].spread for name in names}
        is_normalised = {spread.look for spread in spreads.values()} - {""} == {"transformed"}
        for name, plan in plans.items():
            transforms.set_given(plan, self.requests[name], is_normalised)
        self._note(scale.mark_transformed(plans, spreads, self.requests[names[0]].transform.check))
        for name in names:
            request = self.requests[name]
            if problem := transforms.reference_problem(plans[name], request):
                self.by_problem[problem].append(name)
            if self.surveys[name].absent <= {request.labels}:
                self._propose(name, request)
        plans = {name: self.plans[name] for name in names}
        evidence = {name: self.evidence[name] for name in names if name in self.evidence}
        self._note(spill.settle(plans, evidence, lambda name: self.source(name).preview))

    def _examples(self, names: list[str]) -> list[str]:
        """Chosen by content, so that neither names nor the sheet's order matter."""
        return sorted(names, key=lambda name: self.drafts[name].content)[:MOST_EXAMPLES]

    def _fit_cofactors(self, examples: list[str]) -> tuple[float, transforms.Fits]:
        def fit() -> tuple[float, transforms.Fits]:
            return transforms.fit_examples(list(map(self._file, examples)))

        return self._recall(fit, examples)

    def _decide_cleaning(self, examples: list[str], settings: Cleaning) -> Rules:
        def rules() -> Rules:
            return decide(list(map(self._file, examples)), settings)

        return self._recall(rules, examples, settings)

    def _cohort_problems(self) -> Iterator[str]:
        for names in _grouped(self.drafts, lambda name: self.drafts[name].content):
            if len(names) > 1:
                is_pool = self.plans[names[0]].with_role("barcode")
                hint = " A pool needs its key as `barcodes`, and another barcode for each sample."
                twice = f"Samples {some(names)} are the same file twice, or copies of one file."
                yield twice + hint * bool(is_pool)
        if all(request.transform.check for request in self.requests.values()):
            yield from scale.mixture_problems(self.plans)
        rows = dict.fromkeys(row for request in self.requests.values() for row in request.rows)
        yield from dict.fromkeys(text for row in rows for text in row_problems(row))
        matched = {row for survey in self.surveys.values() for row in survey.matched_rows}
        unmatched = [row.channel for row in rows if row.channel not in matched]
        if unmatched and len(self.plans) == len(self.requests):
            yield f"The marker sheet names channels that its samples lack: {some(unmatched, 20)}."
        workspace = next((request.cleaning.workspace for request in self.requests.values()), None)
        if workspace and not self.is_gated and not self.by_problem:
            yield f"No file of the sample sheet is in {workspace.file}."

    def plan(self) -> CohortPlan:
        plans = self.plans
        for name, request in self.requests.items():
            self._survey(name, request)
        contents.name_constant_markers(plans)
        contents.keep_screened_apart(plans)

        groups = []
        for names in _grouped(plans, lambda name: tuple(c.detector for c in plans[name].channels)):
            with self._noting(*names):
                settled = technology.settle({name: self.drafts[name].guess for name in names})
                for name in names:
                    plans[name].technology = settled[name]
            for alike in _grouped(names, lambda name: plans[name].technology):
                groups += self._on_one_scale(alike)
        fitted = []
        for names in groups:
            self._plan_values(names)
            fits = self._fit_cofactors(self._examples(names))
            fitted.append(([plans[name] for name in names], *fits))
        fixed = {key for survey in self.surveys.values() for key in survey.fixed_markers}
        transforms.set_cofactors(fitted, fixed)
        beads = {name: draft.beads for name, draft in self.drafts.items()}
        baseline.settle(plans, self.requests, beads, self._file)

        for group in groups:
            for names in _grouped(group, lambda name: tuple(c.role for c in plans[name].channels)):
                with self._noting(*names):
                    settings = self.requests[names[0]].cleaning
                    rules = self._decide_cleaning(self._examples(names), settings)
                    for name in names:
                        plans[name].cleaning = rules
        problems = list(self._cohort_problems())
        return CohortPlan(samples=plans, by_problem=self.by_problem, cohort_problems=problems)


def plan_cohort(
    requests: Mapping[str, Request], open_file: Opener = open_request, memory: Memory | None = None
) -> CohortPlan:
    """The plan for each named sample, and every problem that must stop the run."""
    return _Planner(requests, open_file, memory).plan()


def plan_alone(request: Request, open_file: Opener = open_request) -> SamplePlan:
    """The plan of a cohort of one."""
    plan = plan_cohort({"": request}, open_file)
    if plan.by_problem:
        raise WorkflowError(" ".join(plan.by_problem))
    return plan.samples[""]
