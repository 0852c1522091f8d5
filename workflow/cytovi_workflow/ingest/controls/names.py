"""What a control's name, and its fluorochrome's, say about it."""

import re
from typing import NamedTuple

from cytovi_workflow.core.markers import FLUOROCHROME, is_known, marker_name
from cytovi_workflow.formats.source import Source
from cytovi_workflow.ingest.roles import role_of_name

UNSTAINED = re.compile(r"(?<![a-z])(?:un|no)[\W_]?stain|^\W*(?:negative|blank)\W*$", re.I)
CARRIER = re.compile(r"(?<![a-z])(?:comp|ultracomp\W?e?)?(bead|cell)s?(?![a-z])", re.I)
IS_CONTROL = re.compile(
    r"reference[\W_]?(?:group|control)|(?:compensation|comp|unmixing)[\W_]?(?:control|bead)|"
    r"single[\W_]?(?:stain|colou?r)|stained control",
    re.I,
)
FILLER = re.compile(
    rf"(?:{IS_CONTROL.pattern})\w*?(?![a-z])|(?<![a-z])(?:controls?|ctrl|comp|tube|specimen)(?![a-z])|"
    r"^[A-H][01]?\d(?=[ _-])|(?<=_)0\d\d(?![a-z\d])|\.fcs$",
    re.I,
)
VIABILITY_DYE = (
    r"Zombie ?(?:NIR|UV|Aqua|Violet|Green|Yellow|Red|[A-Z]{1,2}\d{3})|7-?AAD|DAPI|FVS ?\d{3}|"
    r"(?:Live\W?Dead|L/?D)(?: ?Fixable)? ?(?:Blue|Violet|Aqua|Yellow|Green|Red|N(?:ear)?\W?IR)"
)
DYE_IN_NAME = re.compile(rf"(?<![a-z\d])(?:{VIABILITY_DYE}|{FLUOROCHROME})(?![a-z\d])", re.I)
# The lasers that excite a family, and its emission in nm unless its name ends in that.
FAMILIES = [
    (r"BUV\d{3}", "UV", 0),
    (r"(?:BV|SB|SuperBright)\d{3}", "V", 0),
    (r"PacificBlue", "V", 455),
    (r"FITC|(?:AF|AlexaFluor)488", "B", 520),
    (r"(?:BB|RB|SparkBlue)\d{3}", "B", 0),
    (r"PerCP(?:Cy55)?", "B", 690),
    (r"PE", "Y B", 575),
    (r"PE(?:CF|Dazzle|Fire|Vio)\d{3}", "Y B", 0),
    (r"PECy5", "Y B", 670),
    (r"PECy7", "Y B", 780),
    (r"APC|(?:AF|AlexaFluor)647", "R", 665),
    (r"(?:AF|AlexaFluor|APCR|APCFire)[78]\d\d", "R", 0),
    (r"APC(?:Cy7|H7)", "R", 780),
]
LASERS = {"355": "UV", "U": "UV", "405": "V", "488": "B", "561": "Y", "YG": "Y", "637": "R"}


class Named(NamedTuple):
    is_unstained: bool
    marker: str
    fluorochrome: str
    carrier: str

    @property
    def is_a_stain(self) -> bool:
        return bool(self.fluorochrome) or _is_plain(self.marker)


def _is_plain(word: str) -> bool:
    return is_known(word) or role_of_name(word) == "viability"


def tube_name(source: Source) -> str:
    """As the operator typed it, under Cytek's, BD's, Sony's or Beckman's keyword."""
    keys = ("TUBENAME", "TUBE NAME", "TBNM", "$SMNO")
    return next((source.keywords[key] for key in keys if source.keywords.get(key)), "")


def read_name(name: str) -> Named:
    """Of a tube or file, such as `A3 CD4 BUV805 (Cells)` or `PE-Cy7 Stained Control`."""
    carrier = found[1].lower() + "s" if (found := CARRIER.search(name)) else ""
    text = FILLER.sub(" ", CARRIER.sub(" ", name)).replace("_", " ")
    if UNSTAINED.search(name) or UNSTAINED.search(text):
        return Named(True, "", "", carrier)
    dye = max(DYE_IN_NAME.findall(text), key=len, default="")
    words = [
        word for word in re.findall(r"[^\s()]+", text.replace(dye or "\0", " ")) if word != "-"
    ]
    plain = list(filter(_is_plain, words))
    if not dye and "stained control" in name.lower():  # Diva names it after the detector.
        return Named(False, "", " ".join(words), carrier)
    marker = marker_name((plain or [w for w in words if not w.isdigit()] or [""])[-1].strip("-"))
    is_dead = bool(dye) and role_of_name(dye) == "viability" and not plain
    return Named(False, "Viability" if is_dead else marker, dye, carrier)


def emission(fluorochrome: str) -> tuple[list[str], int]:
    """The lasers that excite it, and the wavelength that it emits; none and 0 if unknown."""
    plain = re.sub(r"[\W_]", "", fluorochrome)
    for pattern, lasers, wavelength in FAMILIES:
        if re.fullmatch(pattern, plain, re.I):
            return lasers.split(), wavelength or int(plain[-3:])
    return [], 0


def laser_of(detector: str) -> str:
    found = re.match(r"\[?(\d{3}|[A-Z]+)", detector.upper())
    return LASERS.get(found[1], found[1]) if found else ""
