"""From a set of controls to a checked matrix for one file's detectors."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from cytovi_workflow.core.errors import WorkflowError, some
from cytovi_workflow.core.markers import marker_key
from cytovi_workflow.formats.source import Source
from cytovi_workflow.ingest.channels import Channel, select
from cytovi_workflow.ingest.compensate import detector_key, from_keywords
from cytovi_workflow.ingest.controls import estimating, faults
from cytovi_workflow.ingest.controls.estimating import Measured
from cytovi_workflow.ingest.controls.faults import Fault
from cytovi_workflow.ingest.controls.matrix import Matrix
from cytovi_workflow.ingest.controls.unmixing import NAMELESS, raw_preview
from cytovi_workflow.ingest.plan import PlannedFile
from cytovi_workflow.sheets.controls import Control

CLEAR_SPILL = 0.1


@dataclass
class Made:
    matrix: Matrix
    doubts: list[str] = field(default_factory=list)
    gains: dict[Control, np.ndarray] = field(default_factory=dict)


def doubts_of(found: Iterable[Fault]) -> list[str]:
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
    doubts_of([*problems, *faults.misnamed(measured)])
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
    is_lacking = {
        finding.file: np.all(np.array(matrix.spectra[row])[clear] < spills[row, clear] / 4)
        for row, finding in zip(rows, matrix.findings, strict=True)
        if (clear := spills[row] > CLEAR_SPILL).any()
    }
    if lacking := [name for name, lacks in is_lacking.items() if lacks]:
        yield Fault(
            f"The controls {some(lacking)} lack the spill that the file's own matrix predicts. "
            "If they were compensated before saving, export their raw values.",
            # For one alone, the file's matrix may be what is wrong.
            len(lacking) == 1,
        )


def make_matrix(
    controls: list[Control], file: PlannedFile, channels: list[Channel], unmix: bool
) -> Made:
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
    doubts = doubts_of(faults.weak_stains(dyes))
    if unmix:
        matrix = estimating.unmixing_matrix(dyes, blanks, detectors)
        doubts += doubts_of([*faults.alike_dyes(matrix), *faults.wrong_colours(dyes, detectors)])
        doubts += doubts_of(_name_surrogates(matrix, raw_preview(file.source, detectors)))
        no_glow = Fault("Without unstained cells, no autofluorescence was removed.", True)
        doubts += doubts_of(faults.glowing_positives(dyes, matrix) if has_cells else [no_glow])
    else:
        doubts += doubts_of(faults.wrong_detectors(dyes, detectors))
        header = _from_header(file.source, detectors)
        glows = {_own_detector(one.control, channels): one.tube for one in blanks}
        glow = next(((row, tube) for row, tube in glows.items() if row is not None), None)
        if glow and glow[0] in {dye.peak for dye in dyes}:
            raise WorkflowError(
                f"The unstained control's `channel`, {detectors[glow[0]]}, holds a dye. Leave it "
                "blank, or name a detector without one, to read autofluorescence in."
            )
        matrix = estimating.spillover_matrix(dyes, blanks, header, detectors, glow)
        doubts += doubts_of([*faults.alike_dyes(matrix), *_uncontrolled(matrix, header, channels)])
    doubts += doubts_of([*faults.second_dyes(dyes, blanks, matrix), *faults.unlisted(controls)])
    scopes = (scope for control in controls for scope in (control.panel, control.batch) if scope)
    matrix.name = "_".join(dict.fromkeys(scopes)) or "all"
    gains = {one.control: faults.gains(one.source, detectors) for one in measured}
    return Made(matrix, doubts, gains)
