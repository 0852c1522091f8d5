"""What each channel of a file is: its role, and the marker that it measures."""

import re
from collections.abc import Sequence
from difflib import get_close_matches
from functools import cache
from typing import Literal, cast, get_args

from pydantic import BaseModel

from cytovi_workflow.config.ingest import Method
from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.core.markers import CANONICAL, ISOTOPE, ONLY_TAG, marker_key, marker_name
from cytovi_workflow.formats.fcs.read import TIME
from cytovi_workflow.formats.numbers import to_number
from cytovi_workflow.ingest.request import COLUMN_REFERENCE, MarkerRow
from cytovi_workflow.ingest.transforms import Description
from cytovi_workflow.sheets.reading import tidy

Role = Literal[
    "marker",
    "scatter",
    "time",
    "viability",
    "dna",
    "bead",
    "barcode",
    "length",
    "ignore",
    "unusable",
]


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(text, re.IGNORECASE)


def _word(text: str) -> re.Pattern[str]:
    return _pattern(rf"(?<![a-z0-9])(?:{text})(?![a-z0-9])")


COMPENSATED = _pattern(r"^(?:FJ)?Comp[-_ .]|^<(?=.*>$)|>$|[-_ ]Comp(?:ensated)?$")
METAL = _pattern(rf"\(?{ISOTOPE}")
SCATTER = _pattern(
    r"(?<![a-z])(?:[UVBR]{0,2}(?:FSC|SSC|BSC)|^[FS]S(?![a-z])|(?:forward|side)\W?scatter|LightLoss)"
)
ROLES: list[tuple[Role, re.Pattern[str]]] = [
    ("time", TIME),
    ("length", _pattern(r"^(?:event|cell)[\W_]?length")),
    ("scatter", SCATTER),
    (
        "viability",
        _word(
            r"\w*dead\w*|live|l[/_&. -]?d|viab\w*|zombie\w*|cisplatin|cispt|vivid|aqua|ghost\w*|"
            r"fv[sd]\d*|7-?aad|pi|propidium|dapi|sytox\w*|viakrome\w*|draq7"
        ),
    ),
    ("dna", _word(r"dna\d?|intercalator|iridium|hoechst\w*|syto ?\d+|draq5")),
    ("bead", _word(r"(?:eq)?beads?\d?")),
    ("barcode", _word(r"bc\d+|barcode\w*|hashtag\w*|hto\d*")),
]
NOT_MEASURED = _pattern(
    r"(?:center|offset|width|residual|amplitude|bead ?dist|(?:bc_)?separation_dist|"
    r"mahalanobis_dist|hdr-\w+|doublet|ratio|af|autofluorescence|empty|blank|unused|n/?a|none|-+|"
    r"background|index|"
    r"(?:event|cell|file|sample|original)[\W_]?(?:#|id|no|num|number|index|info)?|id|batch|label|"
    r"population|(?:meta)?cluster\w*|(?:umap|t-?sne|opt-?sne|flowsom|phenograph).*)(?:[\W_]?[\dAHW])?"
)
LASER = "(?:UV|V|B|YG|Y|G|R|IR|[BVYR]L)"
# FL1 Log, B515-A, YG3-H, BL 530/30-A, YEL-HLin: but not the markers B220 and B7-H3.
DETECTOR = _pattern(
    rf"(?:FL ?\d+|(?:{LASER}[ -]?)?[3-8]\d\d|YEL|RED|GRN|BLU)(?:[\W_].*)?|"
    rf"{LASER} ?\d\d?(?: ?\(\d+\))?(?:-[AHW])?|(?-i:P)\d\d?|"
    r".*Fluorescence.*"
)
PROTEIN = _pattern(r"[EY]?[GYRBC]FP|mCherry|tdTomato")
PULSE = _pattern(r"(.+?)[-_ ]?(?:(?<=[-_ ])|(?<=SC))(A|H|W|Area|Height|Width)(?:Lin)?")
UNNAMED, BY_SHEET = "no marker name", "set in the marker sheet"
COPIES = ("its area is used", "its compensated copy is used")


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
        return bool(SCATTER.search(self.detector))

    def is_spelt(self, name: str) -> bool:
        return name.casefold() in _spellings(self.detector, self.stain)

    @property
    def mass(self) -> int | None:
        digits = METAL.match(self.detector) and re.search(r"\d+", self.detector)
        return int(digits[0]) if digits else None

    @property
    def pulse(self) -> tuple[str, str]:
        """The detector, and which of area, height and width this is of it."""
        parts = PULSE.fullmatch(bare(self.detector))
        return (parts[1].casefold(), parts[2][0].upper()) if parts else (self.detector, "")


def bare(detector: str) -> str:
    """A detector's name without the marks of a compensated export."""
    return COMPENSATED.sub("", detector)


@cache
def _spellings(detector: str, stain: str) -> set[str]:
    return {tidy(text).casefold() for text in (detector, bare(detector), stain) if text}


def _names_a_marker(name: str) -> bool:
    return bool(name) and not (
        ONLY_TAG.fullmatch(name) or DETECTOR.fullmatch(name) or name.isdigit()
    )


@cache
def _recognise(detector: str, stain: str, has_stains: bool) -> tuple[Role, str, str]:
    """The role, name and reason that a channel's own names suggest."""
    detector = bare(detector)
    text = bare(stain)
    # Attune and CytoFLEX append the pulse feature to the user's name.
    if re.search("-[AHW]$", detector) and text[-2:] == detector[-2:] and text[:3].upper() != "HLA":
        text = text[:-2]
    name = marker_name(text)
    is_named = _names_a_marker(name) or bool(PROTEIN.fullmatch(name))
    for role, pattern in ROLES:
        # A detector named after a viability dye, such as DAPI-A, may carry an antibody.
        by_detector = role in ("time", "length", "scatter") or not is_named
        if pattern.search(text) or (by_detector and pattern.search(detector)):
            return role, (name if is_named and role != "scatter" else detector), ""
    if NOT_MEASURED.fullmatch(name if is_named else detector):
        return "ignore", name or detector, "not an antibody"
    if is_named:
        return "marker", name, ""
    if re.search("Ir19[13]|19[13]Ir", detector):
        return "dna", detector, ""
    name = marker_name(re.sub(r"(?<!HLA)-A$", "", detector))
    is_known = re.match(r"cd\d", key := marker_key(name)) or key in CANONICAL
    if _names_a_marker(name) and (is_known or not has_stains):
        return "marker", name, ""
    return "ignore", detector, UNNAMED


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
    """One antibody may be stored as area, height and width, and both raw and compensated."""
    areas = {channel.pulse[0]: channel for channel in channels if channel.pulse[1] == "A"}
    exported = {bare(c.detector) for c in channels if bare(c.detector) != c.detector}
    for channel in channels:
        detector, feature = channel.pulse
        area = areas.get(detector) if feature in ("H", "W") else None
        # Analogue instruments measure height, and name that.
        if (
            area
            and channel.role != "scatter"
            and (area.reason != UNNAMED or channel.reason == UNNAMED)
        ):
            channel.role, channel.reason = "ignore", COPIES[0]
        elif channel.detector in exported:
            channel.role, channel.reason = "ignore", COPIES[1]


def select(channels: Sequence[Channel], name: str) -> list[Channel]:
    """By detector or description, or else by a plain marker name in any of its spellings."""
    spelt = [channel for channel in channels if channel.is_spelt(name)]
    if not spelt and name and marker_name(name) == name:
        spelt = [channel for channel in channels if marker_key(channel.name) == marker_key(name)]
    return [channel for channel in spelt if channel.reason not in COPIES] or spelt


def _apply(row: MarkerRow, channel: Channel, found: Channel) -> None:
    """A cell that restates what was `found` undoes another row only from a narrower scope."""
    is_scoped = bool(row.panel or row.batch or row.sample)
    renames = row.marker not in ("", row.channel)
    is_new_name = renames and marker_key(row.marker) != marker_key(found.name)
    if is_new_name and channel.reason == UNNAMED:
        channel.role, channel.reason = "marker", ""
    if renames and (is_new_name or is_scoped or channel.name == found.name):
        channel.name = row.marker
    role = row.role.lower()
    if role and role != channel.role and (role != found.role or is_scoped or is_new_name):
        channel.role, channel.reason = cast(Role, role), BY_SHEET
    channel.method = cast(Method, row.transform.lower()) or channel.method
    channel.cofactor = to_number(row.cofactor) if row.cofactor else channel.cofactor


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
    has_stains = any(stain not in ("", name) for name, stain in zip(detectors, stains, strict=True))
    channels = []
    for column, (detector, stain) in enumerate(zip(detectors, stains, strict=True)):
        role, name, reason = _recognise(detector, stain, has_stains)
        names = {"detector": detector, "stain": stain, "name": name}
        channels.append(Channel(column=column, role=role, reason=reason, **names))
    _ignore_copies(channels)

    def markers() -> list[Channel]:
        return [channel for channel in channels if channel.role == "marker"]

    if not markers():
        for channel in channels:
            if channel.reason == UNNAMED:
                channel.role, channel.reason = "marker", "named after its detector"
    _number_repeats(markers())

    found = [channel.model_copy() for channel in channels]
    matched = set()
    for row in rows:
        # By the file's own names first, so that two rows can swap the names of two channels.
        for hit in select(found, row.channel) or select(channels, row.channel):
            matched.add(row.channel)
            if not row_problems(row):
                _apply(row, channels[hit.column], found[hit.column])
    _number_repeats(sorted(markers(), key=lambda c: c.name != found[c.column].name))
    return channels, matched


def find_channel(channels: Sequence[Channel], name: str) -> Channel:
    if not (hits := select(channels, name)):
        close = get_close_matches(name, [channel.name for channel in channels], 1)
        hint = f": did you mean '{close[0]}'?" if close else "."
        raise WorkflowError(f"A gate needs the channel '{name}', which the file lacks{hint}")
    return hits[0]
