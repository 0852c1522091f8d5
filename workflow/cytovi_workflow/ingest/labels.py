"""A label per event, from a CSV."""

import csv
from pathlib import Path

import numpy as np

from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.sheets.reading import (
    HEADER_WITHIN,
    SEPARATORS,
    column_key,
    decode,
    find_header,
    split,
    tidy,
)

NO_LABEL = {"", "unlabelled", "unlabeled", "na", "nan"}
MAX_LABELS = 10_000


def read_labels(path: Path, n_events: int) -> tuple[list[str], np.ndarray]:
    """The labels' names, and each event's index into them, or -1.

    Unlike in a sheet, an empty row counts here: it is an event without a label.
    """
    try:
        lines = decode(path.read_bytes()).splitlines()
        head = "\n".join(lines[:HEADER_WITHIN])
        grids = [[list(map(tidy, row)) for row in split(head, mark)] for mark in SEPARATORS]
        grid, start = find_header(path, grids, ["label"])
        separator = SEPARATORS[[other is grid for other in grids].index(True)]
        column = list(map(column_key, grid[start])).index("label")
        lines = lines[start + 1 :]
        distinct = list(dict.fromkeys(lines))
        rows = list(csv.reader(distinct, delimiter=separator, skipinitialspace=True))
    except (OSError, csv.Error) as error:
        raise WorkflowError(f"Cannot read the labels in {path}: {error}") from None
    if len(rows) < len(distinct):
        raise WorkflowError(f"{path} has an unclosed quote, or a label with a line break in it.")
    parsed = dict(zip(distinct, rows, strict=True))

    def is_filled(line: str) -> bool:
        return any(map(str.strip, parsed[line]))

    while len(lines) > n_events and not is_filled(lines[-1]):
        lines.pop()
    if len(lines) > n_events and len(filled := list(filter(is_filled, lines))) == n_events:
        lines = filled
    if len(lines) != n_events:
        raise WorkflowError(
            f"The label file {path} has {len(lines):,} rows for {n_events:,} events. "
            "It needs one row per event of the file, before any cleaning."
        )
    label = {line: tidy("".join(row[column : column + 1])) for line, row in parsed.items()}
    names = sorted(name for name in set(label.values()) if name.casefold() not in NO_LABEL)
    if len(names) > MAX_LABELS:
        raise WorkflowError(
            f"{path} has {len(names):,} distinct labels; the limit is {MAX_LABELS:,}."
        )
    index = {name: code for code, name in enumerate(names)}
    codes = {line: index.get(name, -1) for line, name in label.items()}
    return names, np.fromiter(map(codes.__getitem__, lines), np.int16, n_events)
