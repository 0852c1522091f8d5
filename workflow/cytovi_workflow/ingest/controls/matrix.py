"""What a set of controls measured, as a sample's plan carries it and `results/qc` stores it."""

from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from cytovi_workflow.core.errors import WorkflowError, some
from cytovi_workflow.formats.numbers import find_numbers, is_number, split_name, to_number
from cytovi_workflow.ingest.compensate import WORST_CONDITION, Spillover, detector_key
from cytovi_workflow.sheets.reading import column_key, read_grids

NOISE, AUTOFLUORESCENCE = "noise", "AF-A"


class Finding(BaseModel):
    """What was found in one control."""

    file: str
    dye: str
    positives: int
    brightness: float
    separation: float
    spreading: list[float]
    """Into each row of the matrix: the added standard deviation, over the root of the signal."""


class Matrix(BaseModel):
    name: str = "all"
    """Of the batch whose controls made it, and so of its stored file."""
    dyes: list[str]
    """The channel that each row's amounts go under. In a spillover matrix, the detectors."""
    markers: list[str]
    """Of each row; blank where no control names it."""
    detectors: list[str]
    spectra: list[list[float]]
    """Dyes by detectors: the signal there, for a signal of 1 in the dye's own detector."""
    noise: list[float] = []
    """Each detector's standard deviation, by which unmixing weights it."""
    origin: str = "the controls"
    findings: list[Finding] = []

    @property
    def unmixes(self) -> bool:
        """Whether dyes take the detectors' place, rather than each having its own."""
        return self.dyes != self.detectors[: len(self.dyes)]

    @property
    def spillover(self) -> Spillover:
        return Spillover(self.detectors, np.array(self.spectra), self.origin)

    @property
    def weights(self) -> np.ndarray:
        return 1 / np.array(self.noise or [1.0] * len(self.detectors))

    @property
    def inverse(self) -> np.ndarray:
        """Detectors by dyes: the solution of weighted least squares."""
        return self.weights[:, None] * np.linalg.pinv(np.array(self.spectra) * self.weights)

    @property
    def similarity(self) -> np.ndarray:
        """The cosine between every two spectra."""
        unit = np.array(self.spectra) / np.linalg.norm(self.spectra, axis=1, keepdims=True)
        return unit @ unit.T

    def label(self, row: int) -> str:
        dye, marker = self.dyes[row].removesuffix("-A"), self.markers[row]
        return dye if marker in ("", dye) else f"{marker} {dye}"

    def rows(self) -> list[list[Any]]:
        """As a table under its header, which `compensation.matrix` reads back."""
        named = [*zip(self.dyes, self.markers, self.spectra, strict=True)]
        named += [(NOISE, "", self.noise)] if self.noise else []
        return [
            ["dye", "marker", *self.detectors],
            *([dye, marker, *spectrum] for dye, marker, spectrum in named),
        ]


def channel_name(dye: str) -> str:
    """As vendors name an unmixed channel."""
    return f"{dye.removesuffix('-A')}-A"


def read_spectra(path: Path, detectors: list[str]) -> Matrix:
    """A table of dyes by these detectors, either way round: spectra, or their inverse."""
    grids = read_grids(path)
    index, start = find_numbers(path, grids)
    header, *rows = grids[index][start:]
    rows = [row for row in rows if any(map(is_number, row))]
    # R leaves out the heading above the rows' names.
    table = [[""] * (len(rows[0]) - len(header)) + header, *rows]
    known = {detector_key(name): name for name in detectors}

    def detector(cell: str) -> str | None:
        key = detector_key(split_name(cell)[0])
        return known.get(key) or known.get(key + "a")

    if sum(bool(detector(row[0])) for row in rows) > sum(map(bool, map(detector, table[0]))):
        table = [list(column) for column in zip(*table, strict=False) if any(column)]
    header, *rows = table
    columns = {name: n for n, cell in enumerate(header) if (name := detector(cell))}
    if not columns or (header[0] and detector(header[0])):
        raise WorkflowError(
            f"{path} is not a table of named dyes by this file's detectors, {some(detectors, 3)}."
        )
    markers = [n for n, cell in enumerate(header) if column_key(cell) == "marker"]
    try:
        numbers = [[to_number(row[n]) for n in columns.values()] for row in rows]
    except (ValueError, IndexError) as error:
        raise WorkflowError(f"{path} has a cell that is not a number: {error}") from None
    noise = [own for row, own in zip(rows, numbers, strict=True) if row[0] == NOISE]
    dyes = [row for row in rows if row[0] != NOISE]
    spectra = np.array([own for row, own in zip(rows, numbers, strict=True) if row[0] != NOISE])
    names = [channel_name(split_name(row[0])[0]) for row in dyes]
    is_solvable = len(set(names)) == len(names) < len(columns) and np.isfinite(spectra).all()
    if not is_solvable or np.linalg.cond(spectra) > WORST_CONDITION or np.min(noise or 1) <= 0:
        raise WorkflowError(
            f"{path} cannot unmix: it needs fewer dyes than detectors, each with a name and a "
            "spectrum of its own."
        )
    is_inverse = np.median(spectra.min(1) / spectra.max(1)) < -0.1
    spectra = np.linalg.pinv(spectra).T if is_inverse else spectra / spectra.max(1, keepdims=True)
    return Matrix(
        name=path.stem.removeprefix("matrix_"),
        dyes=names,
        markers=[row[markers[0]] if markers else split_name(row[0])[1] or row[0] for row in dyes],
        detectors=list(columns),
        spectra=spectra.tolist(),
        noise=noise[0] if noise else [],
        origin=path.name,
    )
