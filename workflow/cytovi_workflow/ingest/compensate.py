"""Spillover matrices: where they come from, when they apply, and applying them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

import numpy as np

from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.formats.fcs.spillover import parse_spillover
from cytovi_workflow.formats.numbers import find_numbers, is_number, split_name, to_number
from cytovi_workflow.formats.source import Source
from cytovi_workflow.ingest.cleaning.signals import median, quantile
from cytovi_workflow.ingest.detectors import bare, mass
from cytovi_workflow.ingest.request import MATRIX_KEYWORDS
from cytovi_workflow.sheets.reading import read_grids

WORST_CONDITION = 1e6
BLOCK = 1 << 14


@dataclass
class Spillover:
    """Row i holds the share of dye i's signal that each detector sees."""

    detectors: list[str]
    matrix: np.ndarray
    origin: str
    is_embedded: bool = False

    @property
    def is_identity(self) -> bool:
        return np.array_equal(self.matrix, np.eye(*self.matrix.shape))


def _index(columns: list[int]) -> list[int] | slice:
    """A slice where they lie side by side, which spares a copy."""
    run = range(columns[0], columns[0] + len(columns))
    return slice(run.start, run.stop) if columns == list(run) else columns


@dataclass
class Compensator:
    columns: list[int]
    matrix: np.ndarray

    def apply(self, values: np.ndarray) -> None:
        """In place, so that a large file is held once."""
        inverse = np.linalg.pinv(self.matrix).astype(np.float32)
        detectors, dyes = _index(self.columns), _index(self.columns[: len(self.matrix)])
        with np.errstate(invalid="ignore", over="ignore"):
            for start in range(0, len(values), BLOCK):
                block = values[start : start + BLOCK]
                block[:, dyes] = block[:, detectors] @ inverse

    def missing_spill(self, values: np.ndarray) -> tuple[int, int]:
        """How many pairs of detectors lack the spill that the matrix predicts, of how many tested.

        In raw data, events bright in one dye show at least its spill in every other detector.
        """
        stored = values[:, self.columns[: len(self.matrix)]].astype(float)
        stored = stored[np.isfinite(stored).all(1)]
        if len(stored) < 100 or len(self.columns) > len(self.matrix):
            return 0, 0
        dyes = np.linalg.inv(self.matrix).T @ stored.T
        low, middle = quantile(stored, [0.02, 0.16])
        noise = np.maximum(middle - low, -low / 2)
        n_bright = max(len(stored) // 20, 20)
        bright = np.argpartition(dyes, -n_bright)[:, -n_bright:]
        expected = median(np.take_along_axis(dyes, bright, 1).T)[:, None] * self.matrix
        is_other = ~np.eye(len(dyes), dtype=bool)
        dye, detector = np.nonzero((self.matrix > 0.03) & (expected > 4 * noise) & is_other)
        seen = np.sort(stored[bright[dye], detector[:, None]])[:, int(0.3 * n_bright)]
        return int((seen < 0.5 * expected[dye, detector]).sum()), len(seen)


def from_keywords(source: Source, keywords: Sequence[str] = MATRIX_KEYWORDS) -> list[Spillover]:
    """Every matrix in the header. Programs that save a file add theirs beside the instrument's."""
    matrices = []
    for keyword in keywords:
        try:
            found = parse_spillover(source.keywords.get(keyword, ""), source.detectors)
        except ValueError as error:
            raise WorkflowError(
                f"Its {keyword} {error}. Give compensation.matrix, or compensation.source: none."
            ) from None
        if found and found[1].any():
            matrices.append(Spillover(*found, f"the file's {keyword}", is_embedded=True))
    return matrices


def from_table(path: Path) -> Spillover:
    """A square table headed by detectors, with or without names for its rows."""
    grids = read_grids(path)
    index, start = find_numbers(path, grids)
    rows = [row for row in grids[index][start + 1 :] if any(map(is_number, row))]
    # R leaves out the heading above the rows' names.
    header = [""] * (len(rows[0]) - len(grids[index][start])) + grids[index][start]
    columns = dict(enumerate(zip_longest(*rows, fillvalue="")))
    numeric = [
        n for n, cells in columns.items() if header[n:] and header[n] and is_number(cells[0])
    ]
    names = [split_name(header[n].lstrip("# "))[0] for n in numeric]
    try:
        matrix = np.array([list(map(to_number, columns[n])) for n in numeric]).T
    except ValueError as error:
        raise WorkflowError(f"{path} has a cell that is not a number: {error}") from None
    # CATALYST writes no row for a mass without a stain.
    if all(map(mass, names)) and set(stained := columns[0]) < set(names):
        unstained = [n for n, name in enumerate(names) if name not in stained]
        matrix = np.vstack([matrix, matrix.max() * np.eye(len(names))[unstained]])
        columns = {0: (*stained, *(names[n] for n in unstained))}
    if len(matrix) != len(names):
        raise WorkflowError(
            f"{path} is not a square matrix: it has {len(rows)} rows and {len(names)} full columns."
        )
    for cells in columns.values():
        labels = [detector_key(split_name(cell)[0]) for cell in cells]
        if sorted(labels) == sorted(map(detector_key, names)):
            matrix = matrix[[labels.index(detector_key(name)) for name in names]]
            break
    diagonal = np.diag(matrix)
    if not (np.allclose(diagonal, 1, rtol=0.01) or np.allclose(diagonal, 100, rtol=0.01)):
        raise WorkflowError(
            f"{path} is not a spillover matrix: its diagonal is not all 1, or all 100. "
            "Put its rows in the order of its columns."
        )
    return Spillover(names, matrix / (100 if diagonal[0] > 2 else 1), path.name)


def detector_key(detector: str) -> str:
    """FlowJo and R replace the punctuation in detectors' names."""
    return re.sub(r"[\W_]", "", bare(detector)).casefold()


def find_columns(spillover: Spillover, source: Source) -> list[int | None]:
    """Each of the matrix's detectors in the file; a name that repeats is taken in turn."""
    columns: list[int | None] = []
    for name in spillover.detectors:
        hits = [n for n, detector in enumerate(source.detectors) if detector == name]
        for names in (source.detectors, source.stains):
            hits = hits or [
                n for n, other in enumerate(names) if detector_key(other) == detector_key(name)
            ]
        columns.append(next((n for n in hits if n not in columns), None))
    return columns


def align(spillover: Spillover, source: Source) -> Compensator:
    columns = find_columns(spillover, source)
    found = np.array([column is not None for column in columns])
    matrix, dyes = spillover.matrix, len(spillover.matrix)
    # A detector that the file lacks is harmless only if its dye spills into none of the others.
    if not found.any() or matrix[~found[:dyes]][:, found].any():
        absent = [name for name, ok in zip(spillover.detectors, found, strict=True) if not ok]
        raise WorkflowError(
            f"The spillover matrix from {spillover.origin} does not match the file, which has no "
            f"detector {', '.join(absent)}. If the values are already compensated, set "
            "compensation.source: none."
        )
    matrix = matrix[found[:dyes]][:, found]
    if not np.isfinite(matrix).all() or not np.linalg.cond(matrix) < WORST_CONDITION:
        raise WorkflowError(
            f"The spillover matrix from {spillover.origin} is singular, so it cannot be inverted. "
            "Give another as compensation.matrix."
        )
    return Compensator([column for column in columns if column is not None], matrix)
