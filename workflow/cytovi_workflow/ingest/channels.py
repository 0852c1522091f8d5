"""A file's channels, with the role and name that the file and the marker sheet give each."""

import re
from collections.abc import Sequence
from difflib import get_close_matches
from functools import cache
from typing import cast, get_args

from pydantic import BaseModel

from cytovi_workflow.config.ingest import Method
from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.core.markers import is_known, marker_key, marker_name
from cytovi_workflow.formats.numbers import to_number
from cytovi_workflow.ingest import detectors as hardware
from cytovi_workflow.ingest.detectors import bare
from cytovi_workflow.ingest.request import COLUMN_REFERENCE, MarkerRow
from cytovi_workflow.ingest.roles import (
    AFTER_DETECTOR,
    BY_DETECTOR,
    UNNAMED,
    Role,
    recognise_all,
    role_of_name,
)
from cytovi_workflow.ingest.transforms import Description
from cytovi_workflow.sheets.reading import tidy

EVERY_MARKER = "*"
BY_SHEET = "set in the marker sheet"
COPIES = ("its area is used", "its compensated copy is used", "its other amplifier is used")


class Channel(BaseModel):
    column: int
    detector: str
    stain: str
    name: str
    role: Role
    reason: str = ""
    """Why it is ignored or renamed."""
    method: Method | None = None
    cofactor: float | None = None
    transform: Description = {"method": "none"}
    is_raw: bool = True
    """Whether the file holds it on the instrument's linear scale."""

    @property
    def is_scatter(self) -> bool:
        return hardware.is_scatter(self.detector)

    @property
    def spellings(self) -> set[str]:
        return _spellings(self.detector, self.stain)

    @property
    def mass(self) -> int | None:
        return hardware.mass(self.detector)

    @property
    def pulse(self) -> tuple[str, str]:
        """The detector, and which of area, height and width this is of it."""
        return hardware.pulse(self.detector)


@cache
def _spellings(detector: str, stain: str) -> set[str]:
    return {tidy(text).casefold() for text in (detector, bare(detector), stain) if text}


@cache
def row_problems(row: MarkerRow) -> list[str]:
    problems = []
    for column, choices in (("role", get_args(Role)), ("transform", get_args(Method))):
        if (value := getattr(row, column).lower()) and value not in choices:
            problems.append(f"the {column} '{value}' is not one of {', '.join(choices)}")
    try:
        if row.cofactor and not 0 < to_number(row.cofactor) < float("inf"):
            raise ValueError
    except ValueError:
        problems.append(f"the cofactor '{row.cofactor}' is not a plain number above 0")
    if re.fullmatch(r"[1-9]\d{0,2}[.,]\d00", row.cofactor):
        problems.append(f"the cofactor '{row.cofactor}' is ambiguous: write no thousands separator")
    if column_name := COLUMN_REFERENCE.fullmatch(row.marker):
        problems.append(f"the sample sheet has no column '{column_name[1]}'")
    return [f"Marker sheet, channel '{row.channel}': {problem}." for problem in problems]


def _ignore_copies(channels: list[Channel]) -> None:
    """One antibody may be stored as area and height, linear and log, raw and compensated."""
    exported = {bare(c.detector) for c in channels if bare(c.detector) != c.detector}
    by_detector: dict[str, list[Channel]] = {}
    for channel in channels:
        if channel.detector in exported:
            channel.role, channel.reason = "ignore", COPIES[1]
        elif channel.role != "scatter":
            by_detector.setdefault(channel.pulse[0], []).append(channel)
    for copies in by_detector.values():
        # Analogue instruments measure height, and name that.
        used = min(
            copies,
            key=lambda c: (
                c.reason in (UNNAMED, AFTER_DETECTOR),
                "log" not in c.detector.lower(),
                "AHW".find(c.pulse[1]),
            ),
        )
        for channel in copies:
            is_other = is_known(channel.name) and marker_key(channel.name) != marker_key(used.name)
            if bare(channel.detector) != bare(used.detector) and not is_other:
                is_area = used.pulse[1] == "A" != channel.pulse[1]
                channel.role, channel.reason = "ignore", COPIES[0 if is_area else 2]


def select(channels: Sequence[Channel], name: str) -> list[Channel]:
    """By detector or description, or else by a plain marker name in any of its spellings."""
    if name == EVERY_MARKER:
        return [c for c in channels if c.role == "marker" and not c.is_scatter]
    spelt = [channel for channel in channels if name.casefold() in channel.spellings]
    if not spelt and name and marker_name(name) == name:
        spelt = [channel for channel in channels if marker_key(channel.name) == marker_key(name)]
    return [channel for channel in spelt if channel.reason not in COPIES] or spelt


def _rename(channel: Channel, name: str) -> None:
    """A name from the sheet says more than a detector's, or than none."""
    role, was_guessed = role_of_name(name), channel.reason in (UNNAMED, BY_DETECTOR, AFTER_DETECTOR)
    is_stain = channel.role not in ("scatter", "time", "length", "unusable")
    is_open = is_stain and channel.reason not in (*COPIES, BY_SHEET)
    if is_open and (was_guessed or role != "marker" or is_known(name)):
        channel.role, channel.reason = role, "" if role != "ignore" else "not an antibody"


def _apply(row: MarkerRow, channel: Channel, found: Channel) -> None:
    """A cell that restates what was `found` undoes another row only from a narrower scope."""
    is_scoped = bool(row.panel or row.batch or row.sample)
    renames = row.marker not in ("", row.channel)
    is_new_name = renames and marker_key(row.marker) != marker_key(found.name)
    if is_new_name:
        _rename(channel, row.marker)
    if renames and (is_new_name or is_scoped or channel.name == found.name):
        channel.name = row.marker
    role = row.role.lower()
    if role and role != channel.role and (role != found.role or is_scoped or is_new_name):
        channel.role, channel.reason = cast(Role, role), BY_SHEET
    channel.method = cast(Method, row.transform.lower()) or channel.method
    channel.cofactor = to_number(row.cofactor) if row.cofactor else channel.cofactor


def _leave_out_unused(channels: list[Channel], before: int, rows: dict[int, MarkerRow]) -> None:
    """Where detectors served as names, those that a sheet of names passes over are unused."""
    unnamed = [channel for channel in channels if channel.reason == AFTER_DETECTOR]
    for channel in unnamed if len(unnamed) < before else []:
        row = rows.get(channel.column)
        is_wanted = row and (row.role or row.cofactor or row.transform)
        if not is_wanted and ((row and not row.marker) or 2 * len(unnamed) <= before):
            channel.role, channel.reason = "ignore", UNNAMED


def _number_repeats(markers: list[Channel]) -> None:
    taken: set[str] = set()
    for channel in markers:
        first, copy = channel.name, 1
        while marker_key(channel.name) in taken:
            copy += 1
            channel.name, channel.reason = f"{first}_{copy}", f"another channel is {first} too"
        taken.add(marker_key(channel.name))


def assign_channels(
    detectors: Sequence[str], stains: Sequence[str], rows: Sequence[MarkerRow] = ()
) -> tuple[list[Channel], set[str]]:
    """Every channel's role and name, and which of the rows' `channel` cells matched one."""
    channels = [
        Channel(column=column, detector=detectors[column], stain=stains[column], **found._asdict())
        for column, found in enumerate(recognise_all(tuple(detectors), tuple(stains)))
    ]
    _ignore_copies(channels)

    def markers() -> list[Channel]:
        return [channel for channel in channels if channel.role == "marker"]

    _number_repeats(markers())
    found = [channel.model_copy() for channel in channels]
    matched, last_rows = set(), {}
    for row in rows:
        # By the file's own names first, so that two rows can swap the names of two channels.
        for hit in select(found, row.channel) or select(channels, row.channel):
            matched.add(row.channel)
            if not row_problems(row):
                _apply(row, channels[hit.column], found[hit.column])
                last_rows[hit.column] = row
    _leave_out_unused(channels, sum(c.reason == AFTER_DETECTOR for c in found), last_rows)
    _number_repeats(sorted(markers(), key=lambda c: c.name != found[c.column].name))
    return channels, matched


def find_channel(channels: Sequence[Channel], name: str) -> Channel:
    if not (hits := select(channels, name)):
        close = get_close_matches(name, [channel.name for channel in channels], 1)
        hint = f": did you mean '{close[0]}'?" if close else "."
        raise WorkflowError(f"A gate needs the channel '{name}', which the file lacks{hint}")
    return hits[0]
