"""The events of an FCS 2.0 to 3.2 file."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

import numpy as np

from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.formats.fcs import lmd
from cytovi_workflow.formats.fcs.segments import (
    FcsError,
    Segments,
    locate_data,
    read_segments,
    whole_number,
)

MAX_CHANNELS = 2_000
MAX_BYTES = 64 * 10**9
BLOCK_BYTES = 1 << 20
TIME = re.compile(r"time(\W|$)|hdr-t$", re.IGNORECASE)
FLOAT_BITS = {"F": 32, "D": 64}


def _number(text: str, default: float) -> float:
    try:
        return value if 0 < (value := float(text or 0)) < math.inf else default
    except ValueError:
        return default


@dataclass
class Parameter:
    """One channel, as TEXT describes it."""

    detector: str
    stain: str
    kind: str
    bits: int
    range: float
    decades: float
    offset: float
    gain: float

    @classmethod
    def parse(cls, keywords: dict[str, str], n: int) -> "Parameter":
        def field(letter: str) -> str:
            return keywords.get(f"$P{n}{letter}", "")

        kind = (field("DATATYPE") or keywords.get("$DATATYPE", "")).upper()
        if kind not in ("I", "F", "D", "A"):
            raise FcsError(f"is damaged: its $DATATYPE is '{kind}', not I, F, D or A")
        bits = FLOAT_BITS.get(kind) or whole_number(field("B")) * (8 if kind == "A" else 1)
        if not (0 < bits <= 64 or (kind == "A" and (bits or field("B") == "*"))):
            raise FcsError(f"is damaged: $P{n}B, a channel's size in bits, is '{field('B')}'")
        first, _, second = field("E").partition(",")
        decades = _number(first, 0)
        detector = field("N") or field("S") or f"P{n}"
        # Gain belongs to linear amplifiers, and Diva repeats the time step there.
        gain = 1 if decades else _number(field("G"), 1)
        if TIME.match(detector):
            decades, gain = 0, 1 / _number(keywords.get("$TIMESTEP", ""), 1)
        # Floats are linear: a $PnE beside them is a display setting that a converter left behind.
        decades = 0 if kind in FLOAT_BITS else decades
        top = _number(field("R"), 2.0 ** min(bits or 64, 64))
        return cls(detector, field("S"), kind, bits, top, decades, _number(second, 1), gain)

    def decode(self, stored: np.ndarray) -> np.ndarray:
        if self.decades:
            return self.offset * 10 ** (stored.astype(float) * self.decades / self.range)
        return stored / self.gain

    @property
    def mask(self) -> int:
        """Integers keep only the bits that `$PnR` needs; instruments put flags in the rest."""
        return 2 ** min(self.bits, max(math.ceil(math.log2(self.range)), 1)) - 1


def _data_set(file: BinaryIO, size: int, dataset: int | None) -> Segments:
    if dataset is not None and dataset < 1:
        raise FcsError(f"has no data set {dataset}: they count from 1")
    segments = first = read_segments(file, size, 0)
    if first.following and dataset in (None, 2):
        with suppress(FcsError):
            second = read_segments(file, size, first.following)
            if lmd.is_one_acquisition(first.keywords, second.keywords):
                return replace(second, keywords=lmd.completed(first.keywords, second.keywords))
    for seen in range(1, dataset or 1):
        if not segments.following:
            raise FcsError(f"has no data set {dataset}: it holds {seen}")
        segments = read_segments(file, size, segments.following)
    return segments


class FcsFile:
    """One data set of a file. Opening reads and checks the keywords only."""

    def __init__(self, path: Path, dataset: int | None = 1) -> None:
        """`dataset` None is the first, or the full-resolution one of an LMD file."""
        self.path = path
        try:
            with path.open("rb") as file:
                self._open(file, path.stat().st_size, dataset)
        except FcsError as error:
            raise WorkflowError(f"{path} {error}.") from None
        except OSError as error:
            raise WorkflowError(f"Cannot read {path}: {error.strerror}.") from None

    def _open(self, file: BinaryIO, size: int, dataset: int | None) -> None:
        if size > MAX_BYTES:
            raise FcsError(f"is larger than the limit of {MAX_BYTES // 10**9} GB")
        segments = _data_set(file, size, dataset)
        self.keywords = keywords = segments.keywords
        self.has_more = bool(segments.following)
        if keywords.get("$MODE", "L").upper() != "L":
            raise FcsError("holds histograms, not a list of events")
        channels = whole_number(keywords.get("$PAR"))
        if not 0 < channels <= MAX_CHANNELS:
            raise FcsError(f"has {channels:,} channels ($PAR); 1 to {MAX_CHANNELS:,} can be read")
        self.parameters = [Parameter.parse(keywords, n + 1) for n in range(channels)]
        self.order = re.findall(r"\d", keywords.get("$BYTEORD", ""))
        if not self.order and any(p.kind != "A" for p in self.parameters):
            raise FcsError("is damaged: it has no $BYTEORD")
        self._locate(file, size, segments)

    def _locate(self, file: BinaryIO, size: int, segments: Segments) -> None:
        stated = [parameter.bits for parameter in self.parameters]
        rounded = [-(-bits // 8) * 8 for bits in stated]
        begin, end = next(iter(segments.data), (0, 0))
        self.n_events = whole_number(self.keywords.get("$TOT"))
        if "$TOT" not in self.keywords and all(stated):  # Optional in FCS 2.0.
            self.n_events = max(end - begin + 1, 0) * 8 // sum(rounded)
        if self.n_events == 0:
            raise FcsError("is empty: it holds no events")
        self._delimited = None
        if not all(stated):
            file.seek(begin)
            numbers = re.findall(rb"[-+.\deE]+", file.read(max(end - begin + 1, 0)))
            if len(numbers) != self.n_events * len(stated):
                raise FcsError(f"is damaged: it does not hold the {self.n_events:,} events of $TOT")
            self._delimited = np.array(numbers, float).reshape(self.n_events, -1)
        # Odd widths are packed by the standard, but most instruments round them up to bytes.
        packed = abs((end - begin + 1) - math.ceil(self.n_events * sum(stated) / 8)) <= 1
        self.widths = stated if packed else rounded
        if self._delimited is None:
            length = math.ceil(self.n_events * sum(self.widths) / 8)
            self.begin = locate_data(file, size, segments, length, -(-sum(self.widths) // 8))

    def read(
        self, start: int, stop: int, decode: bool = True, dtype: type | None = None
    ) -> np.ndarray:
        """Events by channels: float32, or float64 where that would lose digits."""
        wide = any(p.kind in "DA" or (p.kind == "I" and p.mask >= 2**24) for p in self.parameters)
        values = np.empty((stop - start, len(self.parameters)), dtype or ("f8" if wide else "f4"))
        step = max(BLOCK_BYTES // (4 * len(self.parameters)), 1)
        with self.path.open("rb") as file:
            for first in range(start, stop, step):
                block = values[first - start : first - start + step]
                self._fill(file, first, block)
                for column, parameter in enumerate(self.parameters):
                    if decode and (parameter.decades or parameter.gain != 1):
                        block[:, column] = parameter.decode(block[:, column])
        return values

    def _fill(self, file: BinaryIO, first: int, block: np.ndarray) -> None:
        if self._delimited is not None:
            block[:] = self._delimited[first : first + len(block)]
            return
        event = sum(self.widths)
        byte, bit = divmod(first * event, 8)
        file.seek(self.begin + byte)
        raw = np.frombuffer(file.read(math.ceil((bit + len(block) * event) / 8)), np.uint8)
        little = self.order[:1] == ["1"]
        kinds = {parameter.kind for parameter in self.parameters}
        if kinds == {"F"} and self.order[0] != "3":
            block[:] = raw.view("<f4" if little else ">f4").reshape(block.shape)
            return
        edges = np.cumsum([0, *self.widths])
        if any(edges % 8):
            stream = np.unpackbits(raw, bitorder="little" if little else "big")
            bits = stream[bit : bit + len(block) * event].reshape(len(block), event)
        for column, parameter in enumerate(self.parameters):
            low, high = edges[column : column + 2]
            if any(edges % 8):
                field = bits[:, low:high][:, :: 1 if little else -1]
                octets = np.packbits(field, axis=1, bitorder="little")
            else:
                octets = raw.reshape(len(block), -1)[:, low // 8 : high // 8]
                if parameter.kind == "A":
                    block[:, column] = octets.copy().view(f"S{octets.shape[1]}")[:, 0].astype(float)
                    continue
                octets = octets[:, self._significance(octets.shape[1])]
            block[:, column] = _value(octets, parameter)

    def _significance(self, size: int) -> np.ndarray:
        """The positions of a value's bytes, least significant first."""
        if len(self.order) == size:
            return np.argsort(self.order)
        return np.arange(size)[
            :: 1 if self.order[0] < self.order[-1] or self.order[0] == "3" else -1
        ]


def _value(octets: np.ndarray, parameter: Parameter) -> np.ndarray:
    """Numbers from their bytes, least significant first."""
    if parameter.kind in FLOAT_BITS:
        return np.ascontiguousarray(octets).view(f"<f{octets.shape[1]}")[:, 0]
    padded = np.zeros((len(octets), 8), np.uint8)
    padded[:, : octets.shape[1]] = octets
    return padded.view("<u8")[:, 0] & np.uint64(parameter.mask)
