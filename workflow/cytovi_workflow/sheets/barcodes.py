"""A barcode key: a row per sample and a column per mass, as CATALYST and premessa take it."""

import re
from pathlib import Path
from typing import NamedTuple

from cytovi_workflow.core.errors import WorkflowError, some
from cytovi_workflow.sheets.reading import HEADER_WITHIN, Grid, column_key, read_grids
from cytovi_workflow.sheets.samples import NO_SAMPLE

# 102, R's X102, Pd102Di, (Pd102)Di, 102Pd or 89Y_CD45.
MASS = re.compile(r"\(?[a-z]{0,4}[ _-]?(89|9\d|1\d\d|20\d)(?!\d).{0,20}", re.IGNORECASE)
PRESENT = re.compile(r"1([.,]0+)?|true|yes|x|\+", re.IGNORECASE)
ABSENT = re.compile(r"0([.,]0+)?|false|no|-|", re.IGNORECASE)
NAMING = ("sample", "barcode", "name")
MOST_MASSES = 16


class Key(NamedTuple):
    masses: list[int]
    codes: dict[str, tuple[bool, ...]]
    """By name, which of the masses a sample was stained with."""

    def find(self, name: str) -> str | None:
        """The key's own spelling."""
        alike = (own for own in self.codes if column_key(own) == column_key(name))
        return name if name in self.codes else next(alike, None)


def _masses(row: list[str]) -> dict[int, int]:
    return {n: int(found[1]) for n, cell in enumerate(row) if (found := MASS.fullmatch(cell))}


def _table(path: Path) -> tuple[list[str], Grid]:
    starts = [grid[n:] for grid in read_grids(path) for n in range(min(len(grid), HEADER_WITHIN))]
    header, *rows = max(starts, key=lambda rows: len(_masses(rows[0])), default=[[]])
    rows = [row for row in rows if sum(map(bool, row)) > 1 and row != header]
    if not (rows and 2 <= len(_masses(header)) <= MOST_MASSES):
        raise WorkflowError(
            f"{path} is not a barcode key. It needs a header of 2 to {MOST_MASSES} masses, such as "
            "102 or Pd102, and below it a row per sample: its name, then 1 or 0 under each mass."
        )
    # R leaves out the heading above the rows' names.
    return [""] * (0 in _masses(header) and len(rows[0]) > len(header)) + header, rows


def read_key(path: str | Path) -> Key:
    header, rows = _table(Path(path))
    masses = _masses(header)
    if len(set(masses.values())) < len(masses):
        raise WorkflowError(f"{path} has a mass twice in its header.")
    others = [n for n in range(len(header)) if n not in masses]
    for n in others:
        if set() < {cell for row in rows for cell in row[n : n + 1]} <= {"0", "1"}:
            raise WorkflowError(f"{path}: the heading '{header[n]}' is not a mass, such as 102.")
    named = [n for word in NAMING for n in others if column_key(header[n]).startswith(word)]
    if not (naming := named or [n for n in others if n < min(masses)][::-1]):
        raise WorkflowError(f"{path} names no samples. Put their names in its first column.")
    codes: dict[str, tuple[bool, ...]] = {}
    for row in (row + [""] * len(header) for row in rows):
        name, cells = row[naming[0]], [row[n] for n in masses]
        odd = [cell for cell in cells if not (PRESENT.fullmatch(cell) or ABSENT.fullmatch(cell))]
        if odd and name.lower().strip(":") in NO_SAMPLE:
            continue
        if odd:
            raise WorkflowError(f"{path}: the barcode '{name}' has {some(odd)}, not 1 or 0.")
        if not name or name in codes:
            raise WorkflowError(f"{path}: each barcode needs a name of its own, unlike '{name}'.")
        code = tuple(bool(PRESENT.fullmatch(cell)) for cell in cells)
        if same := [other for other in codes if codes[other] == code]:
            raise WorkflowError(f"{path}: '{same[0]}' and '{name}' have the same barcode.")
        codes[name] = code
    return Key(list(masses.values()), codes)
