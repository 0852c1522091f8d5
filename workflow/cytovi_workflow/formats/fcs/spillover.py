"""A spillover matrix as a keyword holds it: a count, that many detectors, then the numbers."""

from collections.abc import Sequence

import numpy as np

from cytovi_workflow.formats.fcs.segments import FcsError


def parse_spillover(text: str, detectors: Sequence[str]) -> tuple[list[str], np.ndarray] | None:
    """The matrix and its detectors, or None if the text has no numbers."""
    cells = [cell.strip() for cell in text.rstrip(", ").split(",")]
    size = int(cells[0]) if cells[0].isdecimal() else 0
    names, numbers = cells[1 : size + 1], cells[size + 1 :]
    if not size or not numbers:  # MACSQuant lists detectors and no values.
        return None
    if len(numbers) == 2 * size * size:  # A decimal comma splits each number in two.
        numbers = list(map(".".join, zip(numbers[::2], numbers[1::2], strict=True)))
    numbered = {str(n): detector for n, detector in enumerate(detectors, 1)}
    if set(names) <= set(numbered) - set(detectors):
        names = [numbered[name] for name in names]
    try:
        return names, np.array(numbers, float).reshape(size, size)
    except ValueError:
        raise FcsError(f"is not {size} detectors and {size * size} numbers") from None


def spillover_text(detectors: Sequence[str], matrix: np.ndarray) -> str:
    return ",".join([str(len(detectors)), *detectors, *map(str, matrix.ravel().tolist())])
