"""What one file shows by itself, before it is compared with the cohort's others."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.core.markers import marker_key
from cytovi_workflow.formats.source import Source
from cytovi_workflow.ingest.channels import assign_channels, find_channel
from cytovi_workflow.ingest.controls.matrix import Matrix
from cytovi_workflow.ingest.controls.unmixing import keep_stained
from cytovi_workflow.ingest.labels import read_labels
from cytovi_workflow.ingest.mass import barcodes, baseline, spillover
from cytovi_workflow.ingest.plan import PlannedFile, SamplePlan
from cytovi_workflow.ingest.planning import contents, scale, spill, technology
from cytovi_workflow.ingest.request import Request


@dataclass
class Findings:
    problems: list[str] = field(default_factory=list)

    @contextmanager
    def noting(self) -> Iterator[None]:
        try:
            yield
        except WorkflowError as error:
            self.problems.append(str(error))


@dataclass
class Draft:
    """Of a file that could be opened, and has markers."""

    plan: SamplePlan
    content: bytes
    guess: technology.Guess
    spread: scale.Spread
    beads: baseline.Seen


@dataclass
class Survey(Findings):
    absent: set[str] = field(default_factory=set)
    matched_rows: set[str] = field(default_factory=set)
    fixed_markers: set[str] = field(default_factory=set)
    draft: Draft | None = None

    def can_open(self, request: Request, reads_paths: bool) -> bool:
        paths = [path for path in request.paths if reads_paths or path != request.file]
        self.absent = {path for path in paths if not Path(path).is_file()}
        self.problems += [_missing(Path(path)) for path in sorted(self.absent)]
        if reads_paths and not request.file:
            raise WorkflowError("The column 'file' is blank.")
        controls = (control.file for control in request.controls)
        return self.absent.isdisjoint([request.file, request.reference_transforms, *controls])

    def look_at(
        self, request: Request, source: Source, matrix: Matrix | None, notes: list[str]
    ) -> None:
        """`source` is the file as seen through the `matrix` of its controls, if it has any."""
        channels, self.matched_rows = assign_channels(source.detectors, source.stains, request.rows)
        plan = SamplePlan(channels=channels, matrix=matrix, notes=source.notes + notes)
        keep_stained(plan)
        file, barcode = PlannedFile(source, plan), ""
        if request.barcodes and request.barcodes not in self.absent:
            barcode = barcodes.check_pool(source.preview, channels, request)
        contents.leave_out_empty(file)
        if not file.markers:
            raise WorkflowError("None of its channels is a marker. Name them in the marker sheet.")
        described = repr((source.n_events, source.stains)).encode() + barcode.encode()
        content = hashlib.sha256(described + source.preview.tobytes()).digest()
        stated = request.transform.technology
        guess = technology.Guess(stated, True) if stated else technology.guess(file)
        plan.technology = guess.technology
        beads = baseline.survey(file) if file.technology == "cytof" else baseline.Seen()
        self.draft = Draft(plan, content, guess, scale.Spread.of(file), beads)
        with self.noting():
            technology.refuse_raw_spectra(file)
        if request.labels and request.labels not in self.absent:
            with self.noting():
                read_labels(Path(request.labels), source.n_events)
        for gate in request.cleaning.gates:
            with self.noting():
                gated = find_channel(channels, gate.channel)
                if gate.transformed:  # An estimate would move the gate.
                    self.fixed_markers.add(marker_key(gated.name))


def _missing(path: Path) -> str:
    same = [o.name for o in path.parent.glob("*") if o.name.casefold() == path.name.casefold()]
    return f"The file {path} is missing" + (f": did you mean '{same[0]}'?" if same else ".")


@dataclass(kw_only=True)
class Proposal(Findings):
    """On a file's spillover, once the cohort has settled its technology and scale."""

    plan: SamplePlan
    evidence: spill.Evidence | None = None
    is_gated: bool = False

    def look_at(self, request: Request, source: Source, mass_matrices: spillover.Known) -> None:
        file = PlannedFile(source, self.plan)
        if file.technology == "cytof":
            spillover.use_controls(file.plan, request, mass_matrices)
        file.gating = spill.find_gating(file, request)
        self.is_gated = file.gating is not None
        self.evidence = spill.propose(file, request)
