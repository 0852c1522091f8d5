"""Which matrix a flow file gets from its controls, made once for all files that share them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from cytovi_workflow.core.errors import WorkflowError, some
from cytovi_workflow.core.markers import marker_key
from cytovi_workflow.formats.source import Source
from cytovi_workflow.ingest.channels import COPIES, Channel, assign_channels, select
from cytovi_workflow.ingest.compensate import detector_key, from_keywords
from cytovi_workflow.ingest.controls import estimating, faults
from cytovi_workflow.ingest.controls.estimating import Measured
from cytovi_workflow.ingest.controls.faults import Fault
from cytovi_workflow.ingest.controls.matrix import Matrix, read_spectra
from cytovi_workflow.ingest.controls.unmixing import NAMELESS, columns_of
from cytovi_workflow.ingest.detectors import bare
from cytovi_workflow.ingest.plan import PlannedFile, SamplePlan
from cytovi_workflow.ingest.planning import scale, technology
from cytovi_workflow.ingest.request import MATRIX_KEYWORDS, Request
from cytovi_workflow.sheets.controls import Control

CLEAR_SPILL = 0.1


@dataclass
class Made:
    matrix: Matrix
    doubts: list[str] = field(default_factory=list)
    gains: dict[str, np.ndarray] = field(default_factory=dict)


def _doubts(found: Iterable[Fault]) -> list[str]:
    """Unless there are faults that stop the run."""
    found = list(found)
    if problems := [fault.text for fault in found if not fault.is_doubt]:
        raise WorkflowError("\n  ".join(problems))
    return [fault.text for fault in found]


def _measure(controls: Sequence[Control], detectors: list[str]) -> list[Measured]:
    measured, problems = [], []
    for control in controls:
        try:
            measured.append(Measured.of(control, detectors))
        except WorkflowError as error:
            problems.append(Fault(str(error)))
    _doubts([*problems, *faults.misnamed(measured)])
    return measured


def _own_detector(control: Control, channels: Sequence[Channel]) -> int | None:
    """By the sheet's `channel`, or else by the names that the samples' channels have."""
    columns = [channel.column for channel in channels]
    names = [control.fluorochrome, control.marker] if control.kind == "single_stain" else []
    for name in filter(None, [control.channel] if control.channel else names):
        key = detector_key(name)
        hits = [c for c in channels if {key, key + "a"} & set(map(detector_key, c.spellings))]
        if hits := hits or select(channels, name):
            return columns.index(hits[0].column)
    if control.channel:
        raise WorkflowError(
            f"The control {control.name} is for the channel '{control.channel}', which the file "
            f"lacks. It has {some((channel.detector for channel in channels), 12)}."
        )
    return None


def _name_surrogates(matrix: Matrix, raw: np.ndarray) -> Iterator[Fault]:
    """A tetramer's or a rare marker's dye often has a control with another antibody, as CD3."""
    rows = defaultdict(list)
    for row, marker in enumerate(matrix.markers):
        rows[marker_key(marker)].append(row)
    for same in (same for key, same in rows.items() if key and len(same) > 1):
        stained = np.quantile(raw @ matrix.inverse[:, same], 0.9, axis=0)
        real = same.pop(np.argmax(stained / [matrix.findings[row].brightness for row in same]))
        for row in same:
            matrix.markers[row] = ""
        yield Fault(
            f"Several controls are {matrix.markers[real]}. {matrix.dyes[real]} stains the most "
            f"cells and was taken for it. For {some(matrix.dyes[row] for row in same)}, write "
            "what each stains in the samples as its `marker`.",
            True,
        )


def _from_header(source: Source, detectors: list[str]) -> np.ndarray:
    """The instrument's spillover between these detectors; none where it has no matrix."""
    matrix = np.eye(len(detectors))
    for found in from_keywords(source)[:1]:
        theirs = [n for n, name in enumerate(found.detectors) if name in detectors]
        ours = [detectors.index(found.detectors[n]) for n in theirs]
        matrix[np.ix_(ours, ours)] = found.matrix[np.ix_(theirs, theirs)]
    return matrix


def _uncontrolled(matrix: Matrix, header: np.ndarray, channels: list[Channel]) -> Iterator[Fault]:
    """For compensation: detectors in use that have no control, and controls without spill."""
    rows = [matrix.dyes.index(finding.dye) for finding in matrix.findings]
    spills = header - np.eye(len(header))
    for row, channel in enumerate(channels):
        is_named = channel.role in ("marker", "viability", "dna") and channel.reason not in NAMELESS
        if row not in rows and (spills[row].max() > 0.01 or is_named):
            fate = "comes from the file's matrix" if spills[row].any() else "is not removed"
            name = f"{channel.name} in {channel.detector}" if is_named else channel.detector
            yield Fault(f"There is no control for {name}, so its spill {fate}.", True)
    for row, finding in zip(rows, matrix.findings, strict=True):
        clear = spills[row] > CLEAR_SPILL
        if clear.any() and np.all(np.array(matrix.spectra[row])[clear] < spills[row, clear] / 4):
            yield Fault(
                f"The control {finding.file} lacks the spill that the file's own matrix predicts. "
                "If it was compensated before saving, export its raw values."
            )


def _raw(source: Source, detectors: list[str]) -> np.ndarray:
    values = source.preview[:, columns_of(detectors, source)]
    return values[np.isfinite(values).all(1)]


def _make(controls: list[Control], file: PlannedFile, channels: list[Channel], unmix: bool) -> Made:
    detectors = [channel.detector for channel in channels]
    measured = _measure(controls, detectors)
    blanks = [one for one in measured if one.control.kind == "unstained"]
    stains = [one for one in measured if one.control.kind != "unstained"]
    has_cells = bool(estimating.blanks_for("cells", blanks))
    if not stains or (unmix and not has_cells and {s.control.carrier for s in stains} != {"beads"}):
        missing = "unstained cells" if stains else "single stains"
        raise WorkflowError(f"A control is missing: the sheet has no {missing} for this file.")
    named = [
        None if unmix and not one.control.channel else _own_detector(one.control, channels)
        for one in stains
    ]
    dyes = estimating.find_dyes(stains, blanks, named)
    doubts = _doubts(faults.weak_stains(dyes))
    if unmix:
        matrix = estimating.unmixing_matrix(dyes, blanks, detectors)
        doubts += _doubts([*faults.alike_dyes(matrix), *faults.wrong_colours(dyes, detectors)])
        doubts += _doubts(_name_surrogates(matrix, _raw(file.source, detectors)))
        no_glow = Fault("Without unstained cells, no autofluorescence was removed.", True)
        doubts += _doubts(faults.glowing_positives(dyes, matrix) if has_cells else [no_glow])
    else:
        doubts += _doubts(faults.wrong_detectors(dyes, detectors))
        header = _from_header(file.source, detectors)
        glows = {_own_detector(one.control, channels): one.tube for one in blanks}
        glow = next(((row, tube) for row, tube in glows.items() if row is not None), None)
        matrix = estimating.spillover_matrix(dyes, header, detectors, glow)
        doubts += _doubts([*faults.alike_dyes(matrix), *_uncontrolled(matrix, header, channels)])
    doubts += _doubts([*faults.second_dyes(dyes, blanks, matrix), *faults.unlisted(controls)])
    scopes = (scope for control in controls for scope in (control.panel, control.batch) if scope)
    matrix.name = "_".join(dict.fromkeys(scopes)) or "all"
    gains = {one.control.name: faults.gains(one.source, detectors) for one in measured}
    return Made(matrix, doubts, gains)


def _is_processed(file: PlannedFile) -> bool:
    """Whether it is plainly unmixed, compensated or transformed already."""
    return (
        file.technology == "spectral"
        or any(bare(detector) != detector for detector in file.source.detectors)
        or file.source.keywords.get("CREATOR") == "cytovi-workflow"
        or scale.Spread.of(file).look == "transformed"
    )


def _detectors(file: PlannedFile) -> list[Channel]:
    """Of fluorescence, whether or not a dye is read in them."""
    return [
        channel
        for channel in file.channels
        if channel.role not in ("scatter", "time", "length") and not channel.is_scatter
        if channel.reason not in COPIES and channel.pulse[1] != "W"
        if channel.reason != "not an antibody" or channel.pulse[1]
    ]


class Matrices:
    """Remembers each set of controls' matrix, or its faults."""

    def __init__(self) -> None:
        self.made: dict[object, Made | WorkflowError] = {}

    def _once(self, controls: list[Control], file: PlannedFile, raw: list[Channel]) -> Made:
        channels = raw or _detectors(file)
        key = (*controls, *((channel.detector, channel.name) for channel in channels))
        if key not in self.made:
            try:
                self.made[key] = _make(controls, file, channels, bool(raw))
            except WorkflowError as error:
                self.made[key] = error
        if isinstance(made := self.made[key], WorkflowError):
            raise made
        return made

    def of(self, request: Request, source: Source) -> tuple[Matrix | None, list[str]]:
        """With notes for the plan. A matrix that is asked for by name wins over controls."""
        controls = [control for control in request.controls if control.kind != "single_stain_pool"]
        named = request.spillover or request.compensation.matrix
        if not controls and named in (None, "none", *MATRIX_KEYWORDS):
            return None, []
        channels, _ = assign_channels(source.detectors, source.stains, request.rows)
        file = PlannedFile(source, SamplePlan(channels=channels))
        file.plan.technology = request.transform.technology or technology.guess(file).technology
        has_channels = any(control.channel for control in controls)
        raw = technology.raw_spectra(file.plan, or_filters=bool(controls) and not has_channels)
        if raw and named not in (None, "none", *MATRIX_KEYWORDS):
            made = Made(read_spectra(Path(str(named)), [channel.detector for channel in raw]))
        elif not controls or not file.plan.is_fluorescence:
            return None, []
        elif not raw and (named or request.compensation.source != "auto"):
            return None, ["The controls were not used, since `compensation` or `spillover` is set."]
        elif not raw and _is_processed(file):
            return None, ["The controls were not used: the values are unmixed or compensated."]
        else:
            made = self._once(controls, file, raw)
        matrix = made.matrix
        found = [*faults.other_gains(faults.gains(source, matrix.detectors), made.gains, matrix)]
        found += faults.unexplained(_raw(source, matrix.detectors), matrix) if raw else []
        return matrix, made.doubts + _doubts(found)
