"""Beckman Coulter's LMD files, which hold one acquisition twice.

The first data set has the antibodies' names and the compensation, but only 1,024 levels. The
second has the same events at full resolution, uncompensated, under bare detectors.
"""

import re
from contextlib import suppress

import numpy as np

from cytovi_workflow.formats.fcs.segments import whole_number
from cytovi_workflow.formats.fcs.spillover import parse_spillover, spillover_text

Keywords = dict[str, str]
DETECTOR = re.compile(r"(FL\d+|FS|SS)C?[ -]*(INT|PEAK|TOF|[AHW]\b)? *(LIN|LOG)?", re.IGNORECASE)
PULSE = {"": "A", "INT": "A", "PEAK": "H", "TOF": "W"}
OF_ONE_DATA_SET = re.compile(r"[$@]?P\d|\$TIMESTEP|\$?SPILL|\$BYTEORD|\$DATATYPE")


def _names(keywords: Keywords, letter: str) -> list[str]:
    count = min(whole_number(keywords.get("$PAR")), len(keywords))
    return [keywords.get(f"$P{n + 1}{letter}", "") for n in range(count)]


def _signal(detector: str) -> str:
    """`FL1-A` for `FL1 INT LOG`, `FL1 Lin` and `FL1`; nothing for any other kind of name."""
    if not (found := DETECTOR.fullmatch(detector)):
        return ""
    pulse = (found[2] or "").upper()
    return f"{found[1].upper()}-{PULSE.get(pulse, pulse)}"


def is_one_acquisition(first: Keywords, second: Keywords) -> bool:
    """Successive tubes in one file have the same detectors and bits; an LMD's two sets differ."""
    coarse, full = _names(first, "N"), _names(second, "N")
    colours = {signal for signal in map(_signal, coarse) if signal.startswith("FL")}
    same_events = whole_number(first.get("$TOT")) == whole_number(second.get("$TOT"))
    differ = coarse != full or _names(first, "B") != _names(second, "B")
    return same_events and differ and bool(colours & set(map(_signal, full)))


def _spillover(first: Keywords, detectors: list[str]) -> str:
    """`$DFCiTOj` is the percentage of FLi's dye that FLj sees."""
    signals = list(map(_signal, detectors))
    colours = {
        found[1]: name
        for signal, name in zip(signals, detectors, strict=True)
        if (found := re.fullmatch(r"FL(\d+)-A", signal))
    }
    percent = [[first.get(f"$DFC{dye}TO{seen}") or "0" for seen in colours] for dye in colours]
    try:
        matrix = np.array([[float(x.replace(",", ".")) for x in row] for row in percent]) / 100
    except ValueError:
        # Left for whoever compensates to refuse, so that the events can still be read.
        return ",".join([str(len(colours)), *colours.values(), "unreadable"])
    if not matrix.any():
        return ""
    np.fill_diagonal(matrix, 1)
    return spillover_text(list(colours.values()), matrix)


def _compensates(keywords: Keywords, detectors: list[str]) -> bool:
    with suppress(ValueError):
        if found := parse_spillover(keywords.get("$SPILLOVER", ""), detectors):
            return bool(found[1][~np.eye(len(found[1]), dtype=bool)].any())
    return False


def completed(first: Keywords, second: Keywords) -> Keywords:
    """The second data set's keywords, with the first one's names, instrument and compensation."""
    stains: dict[str, str] = {}
    for detector, stain in zip(_names(first, "N"), _names(first, "S"), strict=True):
        if _signal(detector) and stain and not _signal(stain):
            stains.setdefault(_signal(detector), stain)
    keywords = {key: text for key, text in first.items() if not OF_ONE_DATA_SET.match(key)} | second
    detectors = _names(second, "N")
    # The second set may hold every detector, and the first only those that the operator chose.
    chosen = {_signal(detector)[:-2] for detector in _names(first, "N")}
    for n, signal in enumerate(map(_signal, detectors), 1):
        if signal in stains:
            keywords[f"$P{n}S"] = stains[signal]
        elif signal.startswith("FL") and signal[:-2] not in chosen:
            keywords[f"$P{n}S"] = keywords.get(f"$P{n}S") or "unused"
    if not _compensates(second, detectors) and (text := _spillover(first, detectors)):
        keywords["$SPILLOVER"] = text
    return keywords
