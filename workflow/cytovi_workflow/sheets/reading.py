"""Tables as people and spreadsheets save them. The Snakefile imports this, so it stays light."""

import csv
import datetime
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from statistics import median_low
from typing import Any

import python_calamine

from cytovi_workflow.core.errors import WorkflowError

SEPARATORS = "\t,;|"
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
INVISIBLE = str.maketrans("\u00a0\u202f", "  ", "\0\ufeff\u200b")
WORKBOOKS = {".xlsx", ".xlsm", ".xls", ".ods"}
DITTO = {'"', "''", "\u201c", "\u201d", "\u3003", '-"-'}
BLANKS = {"NA", "N/A", "#N/A", "n/a", "<NA>", "NaN", "nan", "NULL", "-"}
HEADER_WITHIN = 100
Grid = list[list[str]]


def column_key(name: str) -> str:
    """Equal for spellings of a column's name that differ in case, spaces or underscores."""
    return re.sub(r"[\s_-]+", "", name).casefold()


def decode(data: bytes) -> str:
    """Text in UTF-8, or in the UTF-16 or Windows-1252 that Excel saves."""
    from ftfy import guess_bytes  # Here, so that a job that reads no text does not wait for it.

    return guess_bytes(data)[0].removeprefix("\ufeff")


def tidy(cell: object) -> str:
    """A cell as the text that a spreadsheet shows."""
    if isinstance(cell, float) and cell.is_integer():
        cell = int(cell)
    elif isinstance(cell, bool):
        cell = str(cell).upper()
    elif isinstance(cell, datetime.datetime) and cell.time() == datetime.time():
        cell = cell.date()
    text = unicodedata.normalize("NFC", str(cell)).translate(INVISIBLE).strip()
    return text[1:] if text[:1] == "'" and text[1:].startswith(FORMULA_STARTS) else text


def as_text(cell: str) -> str:
    """A cell that no spreadsheet takes for a formula, and that `tidy` reads back."""
    return f"'{cell}" if cell.startswith(FORMULA_STARTS) else cell


def split(text: str, separator: str) -> Iterator[list[str]]:
    """Rows of cells. A quote that would swallow other rows is a stray one, and stays text."""
    lines = io.StringIO(text, newline="").readlines()
    in_a_row = median_low([n for line in lines[:1000] if (n := line.count(separator))] or [1])
    # One more row, for a quote in the last line to swallow.
    lines.append(separator * in_a_row)
    start = 0
    while start < len(lines) - 1:
        row, used = lines[start].rstrip("\r\n").split(separator), 1
        if '"' in lines[start]:
            rest = map(lines.__getitem__, range(start, len(lines)))
            reader = csv.reader(rest, delimiter=separator, skipinitialspace=True)
            quoted = next(reader)
            inside = max(cell.count(separator) for cell in quoted)
            if reader.line_num > 1:
                # A cell of several lines may hold commas, but hardly a row's worth, or tabs.
                is_stray = inside >= (1 if separator == "\t" else in_a_row)
            else:
                is_stray = separator == "\t" and inside > 0 and len(quoted) <= in_a_row
            if not is_stray:
                row, used = quoted, reader.line_num
        yield row
        start += used


def _tabs(path: Path) -> Iterator[list[list[Any]]]:
    """A workbook's tabs. A cell that is merged down several rows counts for each."""
    can_merge = path.suffix.lower() != ".ods"
    book = python_calamine.load_workbook(path)
    for name in book.sheet_names:
        tab = book.get_sheet_by_name(name, load_merged_cells=can_merge)
        cells = tab.to_python(skip_empty_area=False)
        for (top, column), (bottom, _) in tab.merged_cell_ranges if can_merge else []:
            for row in cells[top + 1 : bottom + 1]:
                row[column : column + 1] = cells[top][column : column + 1]
        yield cells


def read_grids(path: Path) -> list[Grid]:
    """Each way to see a file as cells: a workbook's tabs, or text under each separator."""
    try:
        grids: list[Iterable[Sequence[object]]]
        if path.suffix.lower() in WORKBOOKS:
            grids = list(_tabs(path))
        else:
            text = decode(path.read_bytes())
            grids = [split(text, mark) for mark in SEPARATORS if mark in text or mark == "\t"]
        return [[[tidy(cell) for cell in row] for row in grid] for grid in grids]
    except (OSError, csv.Error, python_calamine.CalamineError) as error:
        raise WorkflowError(f"Cannot read {path}: {error}") from None


def find_header(path: Path, grids: list[Grid], required: Sequence[str]) -> tuple[Grid, int]:
    """The grid and row of the header: the first that has the required columns."""
    wanted = set(map(column_key, required))
    starts = [(grid, n) for grid in grids for n in range(min(len(grid), HEADER_WITHIN))]
    if not any(any(grid[n]) for grid, n in starts):
        raise WorkflowError(f"{path} is empty, or is not a table in TSV, CSV or xlsx.")

    def fit(start: tuple[Grid, int]) -> int:
        row = start[0][start[1]]
        return len(wanted & set(map(column_key, row))) if wanted else sum(map(bool, row))

    grid, n = max((start for start in starts if any(start[0][start[1]])), key=fit)
    found = set(map(column_key, grid[n]))
    if missing := [name for name in required if column_key(name) not in found]:
        raise WorkflowError(
            f"{path} has no column {' or '.join(map(repr, missing))}. "
            f"Its header reads: {', '.join(filter(None, grid[n]))[:300]}"
        )
    return grid, n


def read_sheet(
    path: Path, required: Sequence[str] = (), optional: Sequence[str] = ()
) -> list[dict[str, str]]:
    """Read a TSV, CSV or workbook as rows of text; a blank cell is an empty string.

    Titles above the header, empty rows and empty columns are skipped. The `required` and
    `optional` columns are found in any letter case, and are returned as spelt here.
    """
    grid, start = find_header(path, read_grids(path), required)
    spelling = {column_key(name): name for name in (*optional, *required)}
    header = [spelling.get(column_key(name), name) for name in grid[start]]
    if twice := [name for name, count in Counter(header).items() if name and count > 1]:
        raise WorkflowError(f"{path} has the column '{twice[0]}' twice. Rename or remove one.")
    rows = []
    for line, cells in enumerate(grid[start + 1 :], start + 2):
        if not any(cells) or cells == grid[start] or cells[0].startswith("```"):
            continue
        if any(cells[len(header) :]):
            raise WorkflowError(
                f"{path}, row {line}, has more cells than the header: '{cells[-1]}'. "
                "Put quotes around a value that contains the separator."
            )
        if ditto := [name for name, cell in zip(header, cells, strict=False) if cell in DITTO]:
            raise WorkflowError(
                f"{path}, row {line}, has a ditto mark under '{ditto[0]}'. "
                "Write the value out, or remove the quote."
            )
        padded = cells + [""] * len(header)
        rows.append({name: cell for name, cell in zip(header, padded, strict=False) if name})
    return rows
