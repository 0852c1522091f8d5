"""Events exported as CSV: a row of channel names, then a row per event."""

import csv
import re
from pathlib import Path

import numpy as np
import pandas as pd
from ftfy import guess_bytes

from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.formats.numbers import find_numbers, is_number, split_name
from cytovi_workflow.formats.source import Source
from cytovi_workflow.sheets.reading import SEPARATORS, split, tidy

HEAD_BYTES = 1 << 18
# Up to the last digits, so that no character is cut in two.
WHOLE_CHARACTERS = re.compile(rb"(?:..)*[\0\d]{2}", re.DOTALL)


def open_csv(path: Path) -> Source:
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES)
    if len(head) == HEAD_BYTES and (whole := WHOLE_CHARACTERS.match(head)):
        head = whole[0]
    text, encoding = guess_bytes(head)
    try:
        grids = [[list(map(tidy, row)) for row in split(text, mark)] for mark in SEPARATORS]
    except csv.Error as error:
        raise WorkflowError(f"Cannot read {path}: {error}") from None
    index, start = find_numbers(path, grids)
    separator, header = SEPARATORS[index], grids[index][start]
    body = [row for row in grids[index][start + 1 :] if any(row)]

    def holds_text(column: int) -> bool:
        cells = [row[column] for row in body if column < len(row)]
        words = [cell for cell in cells if cell.lower() not in ("", "na", "nan")]
        return 2 * sum(map(is_number, words)) < len(words)

    columns = [n for n, name in enumerate(header) if name and not holds_text(n)]
    left_out = [name for n, name in enumerate(header) if name and n not in columns]
    has_commas = any("," in cell for row in body for cell in row if is_number(cell))
    with path.open(encoding=encoding, errors="replace") as lines:
        is_filled = re.compile(r'[^\s,;|"]').search
        n_events = sum(1 for n, line in enumerate(lines) if n > start and is_filled(line))

    def read(first: int, stop: int) -> np.ndarray:
        values, filled = np.empty((stop, len(columns)), np.float32), 0
        try:
            with pd.read_csv(
                path,
                sep=separator,
                decimal="," if has_commas and separator != "," else ".",
                encoding=encoding,
                encoding_errors="replace",
                header=None,
                names=range(max(map(len, [header, *body]))),
                index_col=False,
                skiprows=start + 1,
                skipinitialspace=True,
                dtype=dict.fromkeys(columns, np.float32),
                chunksize=min(stop, 100_000),
            ) as blocks:
                for block in blocks:
                    events = block.dropna(how="all")[columns].to_numpy()[: stop - filled]
                    values[filled : filled + len(events)] = events
                    if (filled := filled + len(events)) == stop:
                        return values[first:]
        except ValueError as error:
            raise WorkflowError(
                f"{path} is not a table of plain numbers ({str(error).strip()}). "
                "Save it with one decimal mark and no thousands separator."
            ) from None
        raise WorkflowError(f"{path} has {stop - filled} rows without any number. Remove them.")

    detectors, stains = zip(*(split_name(header[n]) for n in columns), strict=True)
    notes = [f"Columns of text were not read: {', '.join(left_out)}."] if left_out else []
    return Source(path, list(detectors), list(stains), n_events, read, can_seek=False, notes=notes)
