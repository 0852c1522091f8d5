"""What a detector's name says about the hardware."""

import re
from functools import cache

from cytovi_workflow.core.markers import ISOTOPE

COMPENSATED = re.compile(
    r"^(?:FJ)?Comp[-_ .]|^\*|^<(?=.*>$)|>$|[-_ ]Comp(?:ensated)?$", re.IGNORECASE
)
SCATTER = re.compile(
    r"(?<![a-z])(?:[UVBR]{0,2}(?:FSC|SSC|BSC)(?!N\d|\dD)|^[FS]S(?![a-z]|[1-9]\d)|"
    r"(?:forward|side)\W?scatter|LightLoss)",
    re.IGNORECASE,
)
# Any element in the vendor's ArAr80Di or CD45(In115)Dd; elsewhere, only the usual ones.
METAL = re.compile(
    rf"(?<![A-Za-z\d])(?:[A-Za-z]{{0,4}}\d{{2,3}}(?::\d+)?\)?D[id]$|(?i:{ISOTOPE})(?![a-z\d]))"
)
AMPLIFIER = re.compile(r"(?:[-_ ]|(?<=[-_ ][AHW]))(?:Lin|Log)(?=[AHW]?$)", re.IGNORECASE)
PULSE = re.compile(
    r"(.+?)[-_ .]?(?:(?<=[-_ .])|(?<=SC))(A|H|W|Area|Height|Width|INT|PEAK|TOF)", re.IGNORECASE
)
BECKMAN_FEATURES = {"INT": "A", "PEAK": "H", "TOF": "W"}


@cache
def bare(detector: str) -> str:
    """A detector's name without the marks of a compensated export."""
    return COMPENSATED.sub("", detector)


@cache
def is_scatter(detector: str) -> bool:
    return bool(SCATTER.search(detector))


@cache
def mass(detector: str) -> int | None:
    metal = METAL.search(detector)
    return int(re.findall(r"\d+", metal[0])[0]) if metal else None


@cache
def pulse(detector: str) -> tuple[str, str]:
    """The detector, and A, H or W if this is its pulse's area, height or width."""
    name = AMPLIFIER.sub(" ", bare(detector)).strip()
    if not (parts := PULSE.fullmatch(name)):
        return name.casefold(), ""
    feature = parts[2].upper()
    return parts[1].casefold(), BECKMAN_FEATURES.get(feature, feature[0])
