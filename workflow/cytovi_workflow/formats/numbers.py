"""Tables of numbers under a row of names, as spreadsheets and FlowJo save them."""

import re
from itertools import pairwise
from pathlib import Path

from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.sheets.reading import HEADER_WITHIN, Grid

NUMBER = re.compile(r"[-+\u2212]?(\d[\d.,' ]*|[.,]\d+)(e[-+]?\d+)?%?", re.IGNORECASE)


def is_number(cell: str) -> bool:
    return NUMBER.fullmatch(cell) is not None


def to_number(cell: str) -> float:
    """A comma is a decimal mark."""
    return float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-").removesuffix("%"))


def find_numbers(path: Path, grids: list[Grid]) -> tuple[int, int]:
    """The grid and row of the header: the widest row of names that numbers follow."""
    best, width = None, 0
    for index, grid in enumerate(grids):
        filled = [(n, row) for n, row in enumerate(grid[: HEADER_WITHIN * 10]) if any(row)]
        for (n, row), (_, below) in pairwise(filled):
            names = len({cell for cell in row if cell and not is_number(cell)})
            numbers = sum(map(is_number, below))
            if names > max(width, sum(map(is_number, row))) and names / 2 <= numbers <= names * 2:
                best, width = (index, n), names
    if best is None:
        raise WorkflowError(f"{path} has no row of channel names with numbers below it.")
    return best


def split_name(heading: str) -> tuple[str, str]:
    """The detector and stain in FlowJo's `Comp-FITC-A :: CD3`."""
    detector, _, stain = heading.partition("::")
    return detector.strip(), stain.strip()
