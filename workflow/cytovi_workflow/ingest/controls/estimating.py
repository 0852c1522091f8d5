"""A matrix from a set of controls: to unmix spectral detectors, or to compensate."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.core.markers import marker_key
from cytovi_workflow.formats.source import Source, open_source
from cytovi_workflow.ingest.channels import assign_channels
from cytovi_workflow.ingest.cleaning.cleaner import FORWARD, SIDE
from cytovi_workflow.ingest.cleaning.signals import FEWEST_EVENTS, spread, thinned
from cytovi_workflow.ingest.controls import spectrum
from cytovi_workflow.ingest.controls.matrix import AUTOFLUORESCENCE, Finding, Matrix, channel_name
from cytovi_workflow.ingest.controls.spectrum import Background, Stain, Tube
from cytovi_workflow.ingest.controls.unmixing import ceilings_of, columns_of
from cytovi_workflow.sheets.controls import Control

MOST_VALUES = 3_000_000
"""Of one control: all are in memory at once, where Snakemake plans its jobs."""
PILED_UP, SMALLEST_RANGE = 5, 255


@dataclass
class Measured:
    """A control's file, and what was found in it."""

    control: Control
    source: Source
    tube: Tube
    """Its events that are on scale."""
    off_scale: int

    @classmethod
    def of(cls, control: Control, detectors: list[str]) -> "Measured":
        source = open_source(Path(control.file))
        columns = columns_of(detectors, source)
        channels, _ = assign_channels(source.detectors, source.stains)
        sizes = [c for c in channels if c.is_scatter and c.pulse[1] != "W"]
        sizes.sort(key=lambda channel: (channel.pulse[1] != "A", len(channel.detector)))
        scatter = [
            found[0]
            for direction in (FORWARD, SIDE)
            if (found := [c.column for c in sizes if direction.search(c.detector)])
        ]
        values = source.read(0, min(source.n_events, MOST_VALUES // max(len(columns), 30)))
        values = values[:, columns + scatter]
        values = values[np.isfinite(values).all(1)]
        tube = Tube(*np.hsplit(values, [len(columns)]))
        # Not every file states its range, but clipped values pile up on the largest.
        is_top = tube.signal >= tube.signal.max(0, initial=SMALLEST_RANGE)
        is_top &= is_top.sum(0) >= PILED_UP
        is_off = (is_top | (tube.signal >= ceilings_of(detectors, source))).any(1)
        if np.sum(~is_off) < FEWEST_EVENTS:
            cause = "saturated" if is_off.sum() > len(values) / 2 else "nearly empty"
            raise WorkflowError(
                f"The control {control.name} is {cause}: it has {np.sum(~is_off)} events on "
                f"scale, and needs {FEWEST_EVENTS}."
            )
        return cls(control, source, tube.rows(~is_off), int(is_off.sum()))


@dataclass
class Dye:
    measured: Measured
    stain: Stain
    detector: int | None
    """Its own, if the sheet or the samples name one."""

    @property
    def control(self) -> Control:
        return self.measured.control

    @property
    def peak(self) -> int:
        return int(self.stain.spectrum.argmax()) if self.detector is None else self.detector


def _pooled(tubes: Sequence[Tube]) -> Tube:
    return Tube(*(np.concatenate(parts) for parts in zip(*tubes, strict=True)))


def _dimmest(tube: Tube) -> Tube:
    signal = tube.signal[:, np.quantile(tube.signal, 0.99, axis=0).argmax()]
    return tube.rows(signal <= np.quantile(signal, 0.3))


def blanks_for(carrier: str, blanks: Sequence[Measured]) -> list[Tube]:
    """The carrier's own. A blank in the sheet's `carrier` goes with any."""
    own = [one.tube for one in blanks if one.control.carrier == carrier]
    return own or [one.tube for one in blanks if not (carrier and one.control.carrier)]


def find_dyes(
    stains: Sequence[Measured], blanks: Sequence[Measured], detectors: Sequence[int | None]
) -> list[Dye]:
    backgrounds = {
        carrier: Background(_pooled(tubes))
        for carrier in {one.control.carrier for one in stains}
        if (tubes := blanks_for(carrier, blanks))
    }
    best: dict[object, Dye] = {}
    for one, detector in zip(stains, detectors, strict=True):
        control = one.control
        background = backgrounds.get(control.carrier) or Background(_dimmest(one.tube))
        dye = Dye(one, spectrum.find_stain(one.tube, background, detector), detector)
        # Laboratories run a stain on both beads and cells, to use the better.
        name = (control.fluorochrome or control.channel, marker_key(control.marker))
        key = name if name[0] else control.file
        if key not in best or dye.stain.separation > best[key].stain.separation:
            best[key] = dye
    return list(best.values())


def _findings(matrix: Matrix, dyes: Sequence[Dye], rows: Sequence[int]) -> list[Finding]:
    findings, inverse = [], matrix.inverse
    for dye, row in zip(dyes, rows, strict=True):
        positives, negatives = dye.stain.positives @ inverse, dye.stain.negatives @ inverse
        brightness = np.median(positives[:, row]) - np.median(negatives[:, row])
        added = np.sqrt((spread(positives) ** 2 - spread(negatives) ** 2).clip(0))
        added[row] = 0
        finding = Finding(
            file=dye.control.name,
            dye=matrix.dyes[row],
            positives=len(positives),
            brightness=round(brightness),
            separation=round(dye.stain.separation, 1),
            spreading=(added / np.sqrt(max(brightness, 1))).round(2).tolist(),
        )
        findings.append(finding)
    return findings


def _noise(dyes: Sequence[Dye], spectra: np.ndarray) -> np.ndarray:
    """What each control's dye and the autofluorescence leave unexplained in each detector."""
    left = []
    for dye, own in zip(dyes, spectra, strict=False):
        signal, known = (
            thinned(dye.measured.tube.signal, 2000),
            np.vstack([own, spectra[len(dyes) :]]),
        )
        left.append(signal - signal @ np.linalg.pinv(known) @ known)
    residuals = np.concatenate(left)
    scaled = residuals / (spread(residuals) + 1e-9)
    tamed = residuals / np.sqrt(np.mean(scaled**2, 1, keepdims=True)).clip(1)
    noise = np.sqrt(np.mean(tamed**2, 0))
    return np.maximum(noise, np.median(noise) / 100)


def unmixing_matrix(dyes: list[Dye], blanks: Sequence[Measured], detectors: list[str]) -> Matrix:
    cells = [tube.signal for tube in blanks_for("cells", blanks)]
    glow = [spectrum.autofluorescence(np.concatenate(cells))] if cells else []
    found = [dye.stain.spectrum for dye in dyes]
    spectra = np.array([spectrum.without_glow(own, *glow) if glow else own for own in found] + glow)
    spectra /= spectra.max(1, keepdims=True)
    controls = [dye.control for dye in dyes]
    names = [channel_name(c.fluorochrome or c.marker or Path(c.file).stem) for c in controls]
    for row, name in enumerate(names):
        names[row] = channel_name(Path(controls[row].file).stem) if name in names[:row] else name
    matrix = Matrix(
        dyes=names + [AUTOFLUORESCENCE] * len(glow),
        markers=[control.marker for control in controls] + [""] * len(glow),
        detectors=detectors,
        spectra=spectra.round(5).tolist(),
        noise=[float(f"{noise:.4g}") for noise in _noise(dyes, spectra)],
    )
    matrix.findings = _findings(matrix, dyes, range(len(dyes)))
    return matrix


def spillover_matrix(
    dyes: list[Dye],
    blanks: Sequence[Measured],
    others: np.ndarray,
    detectors: list[str],
    glow: tuple[int, Tube] | None,
) -> Matrix:
    """`others` has the rows of detectors without a control. `glow` is read in one of those."""
    spectra, markers = others.copy(), [""] * len(detectors)
    for dye in dyes:
        flat = None
        if not glow and (tubes := blanks_for(dye.control.carrier, blanks)):
            flat = spectrum.spill_in_main_cells(dye.measured.tube, _pooled(tubes), dye.peak)
        own = dye.stain.spectrum if flat is None else flat
        spectra[dye.peak] = (own / own[dye.peak]).clip(0)
        markers[dye.peak] = dye.control.marker
    if glow:
        row, tube = glow
        own = spectrum.find_glow(tube.signal, row)
        spectra[row], markers[row] = own, "AF"
    matrix = Matrix(
        dyes=detectors, markers=markers, detectors=detectors, spectra=spectra.round(5).tolist()
    )
    matrix.findings = _findings(matrix, dyes, [dye.peak for dye in dyes])
    return matrix
