"""What can be wrong with controls. Each fault names its file; a doubt does not stop the run."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cytovi_workflow.core.errors import some
from cytovi_workflow.core.markers import is_known, marker_key
from cytovi_workflow.formats.source import Source
from cytovi_workflow.ingest.cleaning.signals import thinned
from cytovi_workflow.ingest.compensate import WORST_CONDITION
from cytovi_workflow.ingest.controls.estimating import Dye, Measured
from cytovi_workflow.ingest.controls.matrix import Matrix
from cytovi_workflow.ingest.controls.names import emission, laser_of, read_name, tube_name
from cytovi_workflow.ingest.controls.spectrum import autofluorescence
from cytovi_workflow.ingest.controls.unmixing import ceilings_of, raw_preview
from cytovi_workflow.sheets.controls import Control

EMPTY, DIM = 10, 20
"""Separations. Unstained cells that are passed off as a stain reach 7."""
ALIKE, SAME = 0.98, 0.995
MOST_OFF_SCALE = 0.01
VOLTAGE_TOLERANCE, GAIN_TOLERANCE = 0.02, 0.15
"""A photomultiplier's signal goes with its voltage to the 7th power. Spectral cytometers move
their gains every day, to keep the signals constant."""
FURTHEST_OUT_OF_ORDER = 35
"""Nanometres."""
MOST_UNEXPLAINED = 3


class Fault(NamedTuple):
    text: str
    is_doubt: bool = False


def gains(source: Source, detectors: Sequence[str]) -> np.ndarray:
    """NaN where the header has none."""
    found = np.full(len(detectors), np.nan)
    # The CytoFLEX has keywords of its own: CH6ID is FL4, and CH6GAIN its gain.
    ids = [key for key in source.keywords if re.fullmatch(r"CH\d+ID", key)]
    own = {source.keywords[key]: key[:-2] + "GAIN" for key in ids}
    for n, detector in enumerate(detectors):
        key = own.get(detector[:-2]) or f"$P{source.detectors.index(detector) + 1}V"
        with suppress(KeyError, ValueError):
            found[n] = float(source.keywords[key]) or np.nan
    return found


def other_gains(
    sample: np.ndarray, own: dict[Control, np.ndarray], matrix: Matrix
) -> Iterator[Fault]:
    """`own` has each control's gains."""
    changes = {name: np.nan_to_num(np.abs(np.log(one / sample))) for name, one in own.items()}
    tolerance = GAIN_TOLERANCE if matrix.unmixes else VOLTAGE_TOLERANCE
    far = [name for name, change in changes.items() if change.max() > tolerance]
    if names := far or [name for name, change in changes.items() if change.any()]:
        worst = int(changes[names[0]].argmax())
        advice = " Use controls taken at the samples' gains, by `batch` if need be."
        yield Fault(
            f"The controls {some(one.name for one in names)} were taken at other gains: "
            f"{matrix.detectors[worst]} was at {own[names[0]][worst]:g}, "
            f"against {sample[worst]:g}.{advice * bool(far)}",
            not far,
        )


def weak_stains(dyes: Sequence[Dye]) -> Iterator[Fault]:
    for dye in dyes:
        name, lost = dye.control.name, dye.measured.off_scale
        share = lost / (lost + len(dye.measured.tube.signal))
        if not dye.stain.separation >= EMPTY and share > MOST_OFF_SCALE:
            yield Fault(f"The control {name} is saturated: its positive events are off scale.")
        elif not dye.stain.separation >= EMPTY:
            yield Fault(
                f"The control {name} has no positive events that stand out from the negative or "
                "unstained ones. Check its file and its `carrier`, or use stained beads."
            )
        elif share > MOST_OFF_SCALE:
            text = f"The control {name} is saturated in {share:.0%} of events, which were left out."
            yield Fault(text, True)
        elif dye.stain.separation < DIM:
            yield Fault(f"The control {name} is dim, so its spectrum is uncertain.", True)


def misnamed(measured: Sequence[Measured]) -> Iterator[Fault]:
    """Rows of the sheet that the tubes' own names contradict."""
    typed = [read_name(tube_name(one.source)) for one in measured]
    markers = [marker_key(one.control.marker) for one in measured]
    in_headers = [marker_key(named.marker) for named in typed]
    for one, named, ours, theirs in zip(measured, typed, markers, in_headers, strict=True):
        if one.control.kind == "unstained":
            is_wrong = bool(named.fluorochrome) and is_known(named.marker)
        else:
            # A surrogate antibody has the same name in several tubes, so this is no mere mismatch.
            is_wrong = ours not in ("", theirs) and ours in in_headers and theirs in markers
            is_wrong &= in_headers.count(theirs) == 1
        if is_wrong:
            yield Fault(
                f"The control {one.control.name} looks mislabelled: the sheet has it as "
                f"{one.control.marker or 'unstained'}, but its tube is '{tube_name(one.source)}'."
            )


def wrong_detectors(dyes: Sequence[Dye], detectors: list[str]) -> Iterator[Fault]:
    """For compensation, in which each dye has a detector of its own."""
    for dye in dyes:
        spectrum, name = dye.stain.spectrum, dye.control.name
        if (ratio := spectrum[dye.peak] / spectrum.max()) < 1:
            yield Fault(
                f"The control {name} may be mislabelled: it is brighter in "
                f"{detectors[spectrum.argmax()]} than in its own detector, {detectors[dye.peak]}.",
                ratio > 0.4,
            )
    for one, other in combinations(dyes, 2):
        if one.peak == other.peak:
            yield Fault(
                f"The controls {one.control.name} and {other.control.name} cannot be told apart: "
                f"both are read in {detectors[one.peak]}. Check their `channel`."
            )


def wrong_colours(dyes: Sequence[Dye], detectors: list[str]) -> Iterator[Fault]:
    """Spectra that do not fit their fluorochromes: by laser, or by their order on one."""
    lasers, peaks = np.array(list(map(laser_of, detectors))), defaultdict(list)
    for dye in dyes:
        spectrum, control = dye.stain.spectrum / dye.stain.spectrum.max(), dye.control
        called = control.fluorochrome or read_name(tube_name(dye.measured.source)).fluorochrome
        exciting, wavelength = emission(called)
        laser = next((laser for laser in exciting if np.sum(lasers == laser) > 3), None)
        lit = spectrum * (lasers == laser)
        if (laser and lit.max() < 0.2) or spectrum[dye.peak] < 0.6:
            yield Fault(
                f"The control {control.name} looks mislabelled: it peaks in "
                f"{detectors[spectrum.argmax()]}, which does not fit {control.channel or called}."
            )
        elif laser:
            peaks[laser].append((wavelength, int(lit.argmax()), f"{control.name} ({called})"))
    for placed in peaks.values():
        crossed = [
            (redder - bluer, one, other, detectors[first], detectors[second])
            for (bluer, first, one), (redder, second, other) in combinations(sorted(placed), 2)
            if redder - bluer > FURTHEST_OUT_OF_ORDER and first > second
        ]
        for _, one, other, first_peak, second_peak in sorted(crossed)[-1:]:
            yield Fault(
                f"The control {one} or {other} looks mislabelled: they peak in {first_peak} and "
                f"{second_peak}, which is the wrong way round."
            )


def alike_dyes(matrix: Matrix) -> Iterator[Fault]:
    files = {finding.dye: finding.file for finding in matrix.findings}
    names = [files.get(dye, dye.replace("AF-A", "autofluorescence")) for dye in matrix.dyes]
    similarity = np.triu(matrix.similarity, 1)
    for one, other in np.argwhere(similarity > ALIKE):
        is_same = similarity[one, other] > SAME
        yield Fault(
            f"The dyes of {names[one]} and {names[other]} {'cannot' if is_same else 'can hardly'} "
            f"be told apart: their spectra have a similarity of {similarity[one, other]:.3f}.",
            not is_same,
        )
    is_singular = len(names) > len(matrix.detectors)
    is_singular |= bool(np.linalg.cond(matrix.spectra) > WORST_CONDITION / 100)
    if is_singular and similarity.max() <= SAME:
        mixed = np.argsort(-np.abs(np.linalg.svd(matrix.spectra)[0][:, -1]))[:3]
        listed = some(names[row] for row in mixed)
        yield Fault(f"The dyes of {listed} cannot be told apart: one is a mixture of the others.")


def second_dyes(dyes: Sequence[Dye], blanks: Sequence[Measured], matrix: Matrix) -> Iterator[Fault]:
    inverse = matrix.inverse[:, [matrix.dyes.index(found.dye) for found in matrix.findings]]
    brightness = np.array([max(found.brightness, 1) for found in matrix.findings])
    for own, dye in enumerate(dyes):
        low, high = np.quantile(thinned(dye.measured.tube.signal, 2000) @ inverse, [0.1, 0.9], 0)
        # Spreading reaches as far down as up.
        seen = np.flatnonzero(high - np.abs(low) > brightness / 2)
        if others := [dyes[n].control.name for n in seen.tolist() if n != own]:
            text = f"The control {dye.control.name} also holds the dye of {some(others, 3)}."
            yield Fault(text, len(others) < 3)
    for blank in blanks if matrix.unmixes else []:
        signal = thinned(blank.tube.signal, 2000) * matrix.weights
        glow = autofluorescence(signal)
        along = signal @ glow / np.linalg.norm(glow)
        across = np.sqrt((np.sum(signal**2, 1) - along**2).clip(0))
        noise = np.median(across) + 1e-9
        if np.quantile((across - noise) / (np.abs(along) + 3 * noise), 0.97) > 0.2:
            yield Fault(
                f"The unstained control {blank.control.name} holds more than one spectrum: it may "
                "be stained, or have several kinds of autofluorescence.",
                True,
            )


def glowing_positives(dyes: Sequence[Dye], matrix: Matrix) -> Iterator[Fault]:
    """Dead cells take up any antibody, and change a tandem dye's spectrum."""
    means = np.array([dye.stain.positives.mean(0) for dye in dyes]) @ matrix.inverse
    if rows := np.flatnonzero(means[:, -1] > np.diag(means) / 2).tolist():
        yield Fault(
            f"The controls {some(dyes[row].control.name for row in rows)} are hardly brighter than "
            "their autofluorescence, so their spectra are uncertain. Beads would be surer.",
            True,
        )


def unlisted(controls: Sequence[Control]) -> Iterator[Fault]:
    """Files among the controls that are named after a dye which the sheet lacks."""
    listed = [Path(control.file) for control in controls]
    known = {read_name(path.stem).fluorochrome.casefold() for path in listed} | {""}
    beside = (path for folder in {path.parent for path in listed} for path in folder.glob("*.fcs"))
    if left := [p.name for p in sorted(beside) if read_name(p.stem)[2].casefold() not in known]:
        yield Fault(f"A control may be missing: the sheet does not list {some(left)}.", True)


def unexplained(sample: Source, matrix: Matrix) -> Iterator[Fault]:
    """Light in a sample's events that is off scale, or that no mixture of the spectra gives."""
    raw = raw_preview(sample, matrix.detectors)
    is_off = raw >= ceilings_of(matrix.detectors, sample)
    if is_off.any(1).sum() > MOST_OFF_SCALE * len(raw):
        yield Fault(
            f"Over {MOST_OFF_SCALE:.0%} of events are off scale, most often in "
            f"{matrix.detectors[is_off.sum(0).argmax()]}, and so cannot be unmixed exactly.",
            True,
        )
    spare = len(matrix.detectors) - len(matrix.dyes)
    left = (raw - raw @ matrix.inverse @ np.array(matrix.spectra)) * matrix.weights
    level = np.sqrt(np.mean((raw * matrix.weights) ** 2, 1))
    # Electronic noise, shot noise, and a spectrum's own variation from cell to cell.
    expected = np.sqrt(max(spare, 1) * (1 + level / 20 + (level / 100) ** 2))
    misfit = np.linalg.norm(left, axis=1) / expected
    if matrix.noise and len(raw) and np.quantile(misfit, 0.9) > MOST_UNEXPLAINED:
        peak = matrix.detectors[np.median(left[misfit > MOST_UNEXPLAINED], 0).argmax()]
        yield Fault(
            f"A control may be missing or wrong: no spectrum explains light around {peak}.", True
        )
