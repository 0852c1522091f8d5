"""The HEADER and TEXT segments of an FCS file, and where its DATA lies.

FlowIO's parser shifts every keyword after an empty value and cannot settle offsets by `$TOT`, so
the segments are read here.
"""

import re
from dataclasses import dataclass
from typing import BinaryIO

HEADER_BYTES = 58
LONGEST_PADDING = 1 << 20
PADDING = b" \0\r\n"
CHECKSUM_BYTES = 8


class FcsError(ValueError):
    """What is wrong with a file, as the rest of a sentence that starts with its name."""


@dataclass
class Segments:
    """One data set. Offsets count from the start of the file, and ends are inclusive."""

    keywords: dict[str, str]
    text_end: int
    data: list[tuple[int, int]]
    """Where TEXT and HEADER say that DATA lies. An end of 0 is unknown."""
    following: int
    """The start of the next data set, or 0."""


def whole_number(text: str | bytes | None) -> int:
    """An offset or count; blank and unreadable ones are 0, the standard's "not given"."""
    try:
        return max(int(float(text or 0)), 0)
    except (ValueError, OverflowError):
        return 0


def _decoded(raw: bytes) -> str:
    """FCS 3.1 is UTF-8; bytes that are not come from the Latin-1 of earlier instruments."""
    text = raw.decode("utf-8", "surrogateescape")
    return re.sub("[\udc80-\udcff]", lambda byte: chr(ord(byte[0]) - 0xDC00), text)


def parse_text(segment: bytes) -> dict[str, str]:
    """Keywords in upper case, with their values.

    A doubled delimiter is an escaped one inside a value, and an empty value after a keyword.
    """
    mark, text = (_decoded(part) for part in (segment[:1], segment[1:]))
    pair = "([^{0}]+){0}((?:[^{0}]++|{0}{0})*+)(?:{0}|\\Z)".format(re.escape(mark))
    keywords = {
        key.strip(" \0\r\n").upper(): value.replace(mark * 2, mark).strip(" \0\r\n\t")
        for key, value in re.findall(pair, text)
    }
    keywords.pop("", None)
    return keywords


def _supplement(segment: bytes, delimiter: bytes) -> dict[str, str]:
    """Some writers leave out its first delimiter, and some keep other things than keywords here."""
    words = segment.lstrip(PADDING)
    has_its_own = words[:1] == words.rstrip(PADDING)[-1:] and not words[:1].isalnum()
    keywords = parse_text(words if has_its_own else delimiter + words.removeprefix(delimiter))
    return {key: text for key, text in keywords.items() if re.fullmatch("[ -~]{2,128}", key)}


def _ends_one_late(text: bytes, data_comes_next: bool, data_ends_the_file: bool) -> bool:
    """Whether the last byte that HEADER gives to TEXT is really the first of what follows it."""
    delimiter, before, last = text[:1], text[-2:-1], text[-1:]
    if not data_comes_next:
        return before == delimiter != last
    # Both segments claim this byte. Either TEXT ends late, or DATA starts early.
    was_closed = text[:-1].rstrip(PADDING).endswith(delimiter)
    if last == delimiter:
        return was_closed
    return not (last == before and last in PADDING and data_ends_the_file)


def read_segments(file: BinaryIO, size: int, start: int) -> Segments:
    file.seek(start)
    header = file.read(HEADER_BYTES)
    if not re.match(rb"FCS\d\.\d", header):
        raise FcsError("is empty" if size == 0 else "is not an FCS file: it has no FCS header")
    begin, end, data_begin, data_end = (whole_number(header[n : n + 8]) for n in (10, 18, 26, 34))
    if len(header) < HEADER_BYTES or start + end > size:
        raise FcsError(f"is truncated: it ends after {size:,} bytes, before its keywords do")
    if not 0 < begin < end:
        raise FcsError("is damaged: its header does not say where the keywords are")
    file.seek(start + begin)
    text = file.read(end - begin + 1)
    keywords = parse_text(text)
    in_text = [whole_number(keywords.get(key)) for key in ("$BEGINDATA", "$ENDDATA")]
    after_data = size - start - (in_text[1] or data_end) - 1
    if _ends_one_late(text, end in (data_begin, in_text[0]), after_data in (0, CHECKSUM_BYTES)):
        keywords, end = parse_text(text[:-1]), end - 1

    first, last = (whole_number(keywords.get(key)) for key in ("$BEGINSTEXT", "$ENDSTEXT"))
    if 0 < first < last <= size - start:
        file.seek(start + first)
        keywords = _supplement(file.read(last - first + 1), text[:1]) | keywords

    in_text = [whole_number(keywords.get(key)) for key in ("$BEGINDATA", "$ENDDATA")]
    data = [(start + b, e and start + e) for b, e in (in_text, (data_begin, data_end)) if b]
    following = whole_number(keywords.get("$NEXTDATA"))
    following = start + following if 0 < following < size - start - HEADER_BYTES else 0
    # TEXT may also follow DATA.
    text_end = start + (end if begin < max(in_text[0], data_begin) else HEADER_BYTES - 1)
    return Segments(keywords, text_end, data, following)


def _after_text(file: BinaryIO, text_end: int, begins: set[int], event: int) -> int:
    """Of two offsets that both fit, the one that follows TEXT. The other is from before an edit."""
    early, late = sorted(begins)
    file.seek(text_end + 1)
    gap = file.read(min(late - text_end - 1, LONGEST_PADDING))
    padded_to = text_end + 1 + len(gap) - len(gap.lstrip(PADDING))
    if early <= padded_to < late:
        return early
    # A few zeros may as well be the first event's.
    if padded_to == late and (late - early >= event or gap.endswith(b" ")):
        return late
    raise FcsError(f"is damaged: HEADER and TEXT put its events at bytes {early} and {late}")


def locate_data(file: BinaryIO, size: int, segments: Segments, length: int, event: int) -> int:
    """The offset of DATA, settled by its `length` in bytes: `$TOT` times the `event` size."""
    if not segments.data:
        raise FcsError("is damaged: it does not say where its events are")

    def fits(begin: int) -> bool:
        return segments.text_end < begin <= size - length

    def fitting(*spare: int) -> set[int]:
        return {b for b, end in segments.data if end - b + 1 - length in spare and fits(b)}

    exact, both = fitting(0), fitting(-1, 0, 1)
    # An offset beside an exact one only counts in another way.
    if len(both) > 1 and not (len(exact) == 1 and max(both) - min(both) == 1):
        return _after_text(file, segments.text_end, both, event)
    spans = [(begin, end) for begin, _ in segments.data for _, end in segments.data if end]
    candidates = [
        *exact,
        *(begin for begin, end in spans if end - begin + 1 == length),
        *(begin for begin, end in spans if abs(end - begin + 1 - length) == 1),
        *(
            begin + 1
            for begin, end in spans
            if end - begin == length and begin == segments.text_end
        ),
    ]
    # Some writers pad DATA, and some cannot fit its end into the header's eight digits.
    for begin, end in segments.data:
        if end in (0, 99_999_999):
            candidates.append(begin)
        elif (spare := end - begin + 1 - length) > 0:
            file.seek(min(begin + length, size))
            if spare < event or not file.read(min(spare, LONGEST_PADDING)).strip(b"\0 0"):
                candidates.append(begin)
    for begin in candidates:
        if fits(begin):
            return begin
    begin, end = segments.data[0]
    if end > size or (candidates and begin + length > size):
        raise FcsError(
            f"is truncated: it has {size:,} bytes, and its events end at byte {begin + length:,}"
        )
    raise FcsError(
        f"is damaged: $TOT promises {length // event:,} events, "
        f"but its DATA segment holds {max(end - begin + 1, 0) // event:,}"
    )
