"""Write FCS 3.1."""

import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

HEADER_BYTES = 58
LARGEST_HEADER_OFFSET = 99_999_999
DELIMITERS = "/|\f\x1e"


def _delimited(keywords: Mapping[str, str]) -> bytes:
    words = [word for pair in keywords.items() if pair[1] for word in pair]
    # Readers differ on escaped delimiters, so take one that needs no escaping.
    used = set("".join(words))
    delimiter = next((mark for mark in DELIMITERS if mark not in used), DELIMITERS[-1])
    return delimiter.join(["", *(word.replace(delimiter, " ") for word in words), ""]).encode()


class FcsWriter:
    """Writes the events first and the keywords last, so that files can share their ranges.

    Parameters
    ----------
    detectors
        `$PnN`: unique, and without commas.
    markers
        `$PnS`; a blank one is left out.
    keywords
        Added to TEXT.
    """

    def __init__(
        self,
        path: Path,
        detectors: Sequence[str],
        markers: Sequence[str] | None = None,
        keywords: Mapping[str, str] | None = None,
    ) -> None:
        if len(set(detectors)) < len(detectors) or any("," in x or not x for x in detectors):
            raise ValueError(f"$PnN must be unique, not blank and without commas: {detectors}")
        self.path, self.detectors, self.keywords = Path(path), detectors, dict(keywords or {})
        self.markers = markers or [""] * len(detectors)
        self.events, self.data = 0, (0, 0)
        self.largest = np.zeros(len(detectors), np.float32)

    def _text(self, events: int, begin: int, end: int, ranges: Sequence[int]) -> bytes:
        channels: dict[str, str] = {}
        rows = zip(self.detectors, self.markers, ranges, strict=True)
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
            "$PAR": str(len(self.detectors)),
            "$TOT": str(events),
        }
        return _delimited(channels | self.keywords | layout)

    def write_events(self, blocks: Iterable[np.ndarray]) -> None:
        """As 32-bit floats, after room for the longest TEXT that they could need."""
        widest = 10**39
        begin = HEADER_BYTES + len(self._text(widest, widest, widest, [widest] * len(self.largest)))
        with self.path.open("wb") as file:
            file.write(b" " * begin)
            for block in blocks:
                stored = np.ascontiguousarray(block, "<f4")
                top = stored.max(0, initial=0, where=np.isfinite(stored))
                self.largest = np.maximum(self.largest, top)
                self.events += len(stored)
                file.write(stored.data)
            self.data = (begin, file.tell() - 1) if self.events else (0, 0)
            file.write(b"0" * 8)  # The standard's mark for "no checksum".

    def write_keywords(self, largest: Iterable[float]) -> None:
        """Each `$PnR` lies above its `largest`, unless the keywords give it."""
        segment = self._text(self.events, *self.data, [math.floor(top) + 2 for top in largest])
        offsets = (HEADER_BYTES, HEADER_BYTES + len(segment) - 1)
        in_header = self.data if self.data[1] <= LARGEST_HEADER_OFFSET else (0, 0)
        with self.path.open("r+b") as file:
            file.write(b"FCS3.1    " + b"%8d" * 6 % (*offsets, *in_header, 0, 0) + segment)


def write_fcs(
    path: Path,
    values: np.ndarray | Iterable[np.ndarray],
    detectors: Sequence[str],
    markers: Sequence[str] | None = None,
    keywords: Mapping[str, str] | None = None,
) -> None:
    """Write one file from events by channels, or from successive blocks of them."""
    writer = FcsWriter(path, detectors, markers, keywords)
    writer.write_events([values] if isinstance(values, np.ndarray) else values)
    writer.write_keywords(writer.largest)
