"""Exact medians of each marker in sets of clusters, over all of a sample's events."""

import numpy as np

from cytovi_workflow.cohort.merging import chunks, columns_of
from cytovi_workflow.core.neighbours import rows_by_code
from cytovi_workflow.core.workers import in_processes
from cytovi_workflow.formats.store import Stored, read_header
from cytovi_workflow.populations.arrays import row_medians

VALUES_AT_ONCE = 20_000_000


def set_medians(values: np.ndarray, codes: np.ndarray, sets: np.ndarray) -> np.ndarray:
    """Sets by markers; NaN for a set without events. `sets` has a column for each code."""
    wanted = sets.any(axis=0)
    blocks = {
        code: values.take(rows, axis=0).T.copy()
        for code, rows in rows_by_code(codes)
        if wanted[code]
    }
    medians = np.full((len(sets), values.shape[1]), np.nan, np.float32)
    for place, members in enumerate(sets):
        if own := [blocks[code] for code in np.flatnonzero(members).tolist() if code in blocks]:
            medians[place] = row_medians(np.concatenate(own, axis=1))
    return medians


def stored_medians(
    events: Stored, markers: list[str], codes: np.ndarray, sets: np.ndarray, workers: int = 1
) -> np.ndarray:
    """Under the cohort's `markers`. A large sample is read a few markers at a time."""
    columns, width = (
        columns_of(read_header(events), markers),
        1 + VALUES_AT_ONCE // (len(codes) + 1),
    )

    def of_some(first: int) -> np.ndarray:
        parts = [
            piece.values[:, first : first + width].copy() for piece in chunks(events, len(columns))
        ]
        return set_medians(np.concatenate(parts), codes, sets)

    own = np.hstack(list(in_processes(of_some, range(0, len(columns), width), workers)))
    medians = np.full((len(sets), len(markers)), np.nan, np.float32)
    medians[:, columns[columns >= 0]] = own[:, columns >= 0]
    return medians
