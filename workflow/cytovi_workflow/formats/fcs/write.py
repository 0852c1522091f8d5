"""Write FCS 3.1."""

import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

HEADER_BYTES = 58
LARGEST_HEADER_OFFSET = 99_999_999
DELIMITERS = "/|\f\x1e"


def _text(keywords: Mapping[str, str]) -> bytes:
    words = [word for pair in keywords.items() if pair[1] for word in pair]
    # Readers differ on escaped delimiters, so take one that needs no escaping.
    used = set("".join(words))
    delimiter = next((mark for mark in DELIMITERS if mark not in used), DELIMITERS[-1])
    return delimiter.join(["", *(word.replace(delimiter, " ") for word in words), ""]).encode()


def write_fcs(
    path: Path,
    values: np.ndarray | Iterable[np.ndarray],
    detectors: Sequence[str],
    markers: Sequence[str] | None = None,
    keywords: Mapping[str, str] | None = None,
) -> None:
    """Write events as 32-bit floats, unchanged.

    Parameters
    ----------
    values
        Events by channels, or successive blocks of them.
    detectors
        `$PnN`: unique, and without commas.
    markers
        `$PnS`; a blank one is left out.
    keywords
        Added to TEXT. `$PnR` is above the channel's largest value unless it is given here.
    """
    if len(set(detectors)) < len(detectors) or any("," in name or not name for name in detectors):
        raise ValueError(f"$PnN must be unique, not blank and without commas: {list(detectors)}")

    def text(events: int, begin: int, end: int, ranges: Sequence[int]) -> bytes:
        channels: dict[str, str] = {}
        rows = zip(detectors, markers or [""] * len(detectors), ranges, strict=True)
        for n, (detector, marker, top) in enumerate(rows, 1):
            fields = {"N": detector, "S": marker, "B": "32", "E": "0,0", "R": str(top)}
            channels |= {f"$P{n}{letter}": value for letter, value in fields.items()}
        unused = ["$BEGINANALYSIS", "$ENDANALYSIS", "$BEGINSTEXT", "$ENDSTEXT", "$NEXTDATA"]
        layout = dict.fromkeys(unused, "0") | {
            "$BEGINDATA": str(begin),
            "$ENDDATA": str(end),
            "$BYTEORD": "1,2,3,4",
            "$DATATYPE": "F",
            "$MODE": "L",
            "$PAR": str(len(detectors)),
            "$TOT": str(events),
        }
        return _text(channels | dict(keywords or {}) | layout)

    # DATA is written first, after room for the longest TEXT that it could need.
    widest = 10**39
    begin = HEADER_BYTES + len(text(widest, widest, widest, [widest] * len(detectors)))
    events, largest = 0, np.zeros(len(detectors), np.float32)
    with Path(path).open("wb") as file:
        file.write(b" " * begin)
        for block in [values] if isinstance(values, np.ndarray) else values:
            stored = np.ascontiguousarray(block, "<f4")
            largest = np.maximum(largest, stored.max(0, initial=0, where=np.isfinite(stored)))
            events += len(stored)
            file.write(stored.data)
        data = (begin, file.tell() - 1) if events else (0, 0)
        file.write(b"0" * 8)  # The standard's mark for "no checksum".
        segment = text(events, *data, [math.floor(top) + 2 for top in largest.tolist()])
        offsets = (HEADER_BYTES, HEADER_BYTES + len(segment) - 1)
        in_header = data if data[1] <= LARGEST_HEADER_OFFSET else (0, 0)
        file.seek(0)
        file.write(b"FCS3.1    " + b"%8d" * 6 % (*offsets, *in_header, 0, 0) + segment)
