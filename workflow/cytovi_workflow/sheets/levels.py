"""Matching the names in a config to the columns, levels and numbers in a sheet."""

import math
import re
from collections.abc import Iterable, Sequence

from cytovi_workflow.core.errors import WorkflowError, some
from cytovi_workflow.core.keys import BATCH, DONOR, PANEL, SAMPLE
from cytovi_workflow.sheets.samples import Sample

Sheet = dict[str, list[str]]
"""Columns of the sample sheet, as text."""
MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "-", "."}
SYNONYMS = {"yes": "true", "on": "true", "no": "false", "off": "false"}
THOUSANDS_OR_DECIMALS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


def is_missing(text: str) -> bool:
    return text.strip().casefold() in MISSING


def as_number(text: str) -> float | None:
    """The number in a cell, with a decimal point or comma, or None if there is no clear one."""
    if THOUSANDS_OR_DECIMALS.fullmatch(text.strip()):
        return None
    try:
        number = float(text.replace(",", "."))
    except ValueError:
        return None
    return number if math.isfinite(number) and "_" not in text else None


def spelling_key(name: str) -> str | float:
    """Equal for names that differ only in case, spacing, or how a number or a yes is written."""
    folded = re.sub(r"[\s_]+", " ", name).strip().casefold()
    number = as_number(name)
    return SYNONYMS.get(folded, folded) if number is None else number


def sheet_of(samples: Sequence[Sample], columns: Iterable[str] | None = None) -> Sheet:
    """The sheet by columns: all, or only `columns` and those that every design uses."""
    sheet = {
        SAMPLE: [sample.name for sample in samples],
        BATCH: [sample.batch for sample in samples],
        PANEL: [sample.panel or "" for sample in samples],
    }
    wanted = {spelling_key(name) for name in [DONOR, *(columns or [])]}
    for name in dict.fromkeys(name for sample in samples for name in sample.metadata):
        if columns is None or spelling_key(name) in wanted:
            sheet[name] = [sample.metadata.get(name, "") for sample in samples]
    return sheet


def listed(names: Iterable[str], most: int = 30) -> str:
    """Names for a message in which the reader must find one."""
    return some(names, most)


def find_name(name: str, known: Iterable[str], what: str) -> str:
    """The one of `known` that `name` means."""
    names = list(dict.fromkeys(known))
    if name in names:
        return name
    alike = [other for other in names if spelling_key(other) == spelling_key(name)]
    if len(alike) == 1:
        return alike[0]
    if alike:
        raise WorkflowError(f"'{name}' could be any of {some(alike)}: use one spelling.")
    raise WorkflowError(f"'{name}' is not {what}. There are: {listed(names) or 'none'}.")


def find_levels(
    names: Sequence[str], values: Iterable[str], column: str, also_named: Sequence[str] = ()
) -> list[str]:
    """The levels that `names` mean. 'Stim' beside 'stim' is refused unless both are named."""
    levels = [value for value in dict.fromkeys(values) if value]
    found = [find_name(name, levels, f"a level of '{column}'") for name in names]
    for level in found:
        for other in set(levels) - {*found, *also_named}:
            if spelling_key(other) == spelling_key(level):
                raise WorkflowError(
                    f"'{column}' holds both '{level}' and '{other}'. If they are one level, spell "
                    "them alike; if not, give them names that differ in more than letter case."
                )
    return found


def contrasts(
    values: Sequence[str], test: Sequence[str], reference: Sequence[str], column: str
) -> list[tuple[list[str], list[str]]]:
    """The (test levels, reference levels) pairs that a config asks for."""
    tested = find_levels(test, values, column, reference)
    baseline = find_levels(reference, values, column, test)
    if both := set(tested) & set(baseline):
        raise WorkflowError(f"{some(sorted(both))} is both the test and the reference.")
    levels = sorted({value for value in values if not is_missing(value)})
    if not tested:
        for level in levels:
            find_levels([level], levels, column, baseline)
    groups = [tested] if tested else [[level] for level in levels if level not in baseline]
    if not tested and not baseline and len(levels) == 2:
        groups = groups[1:]
    pairs = [
        (group, baseline or [level for level in levels if level not in group]) for group in groups
    ]
    if not pairs or not pairs[0][1]:
        raise WorkflowError(f"'{column}' has no second level to compare with: {some(levels)}.")
    return pairs


def side_name(levels: Sequence[str]) -> str:
    return " + ".join(levels) if len(levels) <= 3 else f"{len(levels)} others"
