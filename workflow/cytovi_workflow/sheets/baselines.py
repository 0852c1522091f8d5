"""Which level of a column the others are usually compared with."""

import re
from collections.abc import Sequence

CONTROLS = """
    control ctrl ctl ctr cntrl con healthy healthycontrol healthydonor hc hd hv normal placebo pbo
    vehicle veh dmso pbs saline mock sham untreated unstimulated unstim ns medium media none naive
    wt wildtype reference ref baseline base bl basal pre pretreatment predose prevaccination before
    screening resting uninfected unvaccinated negative neg - no false absent
"""
USUAL = frozenset(CONTROLS.split())
PAIRS = {("nr", "r"), ("low", "high"), ("young", "old"), ("n", "y"), ("mild", "severe")}
NEGATIONS = ("non", "not", "no", "un")
TIME = re.compile(
    r"(d|day|w|wk|week|m|month|y|year|h|hr|hour|v|visit|t|tp|time|timepoint|cycle)?"
    r"(-?\d+(?:\.\d+)?)(d|days?|w|wks?|weeks?|months?|years?|h|hrs?|hours?|min)?"
)


def plain(level: str) -> str:
    """Without case, and without the spaces and dashes between words."""
    return re.sub(r"[\s_]+|(?<=[a-z])-(?=[a-z])", "", level.casefold())


def is_usual(level: str) -> bool:
    return plain(level) in USUAL or plain(level).removesuffix("s") in USUAL


def _precedes(first: str, second: str) -> bool:
    negated = any(first == word + second for word in NEGATIONS)
    signs = any(
        first.endswith(minus) and second == first.removesuffix(minus) + plus
        for minus, plus in [("-", "+"), ("neg", "pos"), ("negative", "positive")]
    )
    return negated or signs or (first, second) in PAIRS


def _earliest(levels: Sequence[str]) -> str | None:
    """The first of several days or visits, or the lower of two numbers."""
    matches = [match for level in levels if (match := TIME.fullmatch(plain(level)))]
    units = {(match[1], match[3]) for match in matches}
    if len(matches) < len(levels) or len(units) > 1:
        return None
    if units == {(None, None)} and len(levels) > 2:
        return None
    return min(zip([float(match[2]) for match in matches], levels, strict=True))[1]


def usual_baseline(levels: Sequence[str]) -> str | None:
    """The one of `levels` that is plainly the baseline, if there is one."""
    if len(levels) < 2:
        return None
    found = [
        level
        for level in levels
        if all(_precedes(plain(level), plain(other)) for other in levels if other != level)
    ] or list(filter(is_usual, levels))
    return found[0] if len(found) == 1 else _earliest(levels)
