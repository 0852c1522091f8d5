"""Matching the names in a config to the columns, levels and numbers in a sheet."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from difflib import ndiff

from cytovi_workflow.config.differential import Comparison, Expression
from cytovi_workflow.core.errors import WorkflowError, some
from cytovi_workflow.core.keys import ANCHOR, BATCH, DONOR, PANEL, SAMPLE, TECHNOLOGY
from cytovi_workflow.sheets.baselines import is_usual, plain, usual_baseline
from cytovi_workflow.sheets.samples import Sample

Sheet = dict[str, list[str]]
"""Columns of the sample sheet, as text."""
MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "-", "."}
SYNONYMS = {"yes": "true", "on": "true", "no": "false", "off": "false"}
THOUSANDS_OR_DECIMALS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


def is_missing(text: str) -> bool:
    return text.strip().casefold() in MISSING


def blanks(values: Iterable[str]) -> set[str]:
    """The values of a column that mean "not known".

    A dash is one among numbers or beside a control group, and a level beside `+` or `LPS`.
    """
    found = set(values)
    missing = set(filter(is_missing, found))
    others = found - missing
    is_gap = all(as_number(other) is not None for other in others) or any(map(is_usual, others))
    return missing if is_gap else missing - {"-"}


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
    wanted = {spelling_key(name) for name in [DONOR, ANCHOR, TECHNOLOGY, *(columns or [])]}
    for name in dict.fromkeys(name for sample in samples for name in sample.metadata):
        if columns is None or spelling_key(name) in wanted:
            sheet[name] = [sample.metadata.get(name, "") for sample in samples]
    return sheet


def comparison_sheet(samples: Sequence[Sample], comparison: Comparison) -> Sheet:
    """The columns that a comparison may use, so that an edit to any other reruns nothing."""
    formula = plain(comparison.formula or "")
    in_formula = [name for name in samples[0].metadata if plain(name) in formula]
    return sheet_of(samples, [*comparison.columns, *comparison.within, *in_formula])


def compared_columns(samples: Sequence[Sample], comparisons: Iterable[Comparison]) -> list[str]:
    """The columns of the sheet that the comparisons test or adjust for."""
    found = (name for one in comparisons for name in comparison_sheet(samples, one))
    always = sheet_of(samples, [])
    return [name for name in dict.fromkeys(found) if name not in always]


def expression_sheet(samples: Sequence[Sample], contrasts: Iterable[Expression]) -> Sheet:
    return sheet_of(samples, [name for one in contrasts for name in (one.column, *one.within)])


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


def column_name(sheet: Sheet, name: str) -> str:
    return find_name(name, sheet, "a column of the sample sheet")


def find_column(sheet: Sheet, name: str) -> list[str]:
    return sheet[column_name(sheet, name)]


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


def _is_slip(rare: str, common: str) -> bool:
    """One letter added, lost, changed or moved, unless it is a label, as in Stim-A or day 7."""
    if is_usual(rare) and is_usual(common) and plain(rare)[0] == plain(common)[0]:
        return True
    words = [re.findall(r"[^\W\d_]+|\d+|[+-]$", name.casefold()) for name in (rare, common)]
    different = [pair for pair in zip(*words, strict=False) if pair[0] != pair[1]]
    if len(words[0]) != len(words[1]) or len(different) != 1 or not "".join(different[0]).isalpha():
        return False
    first, second = different[0]
    edits = Counter(line[0] for line in ndiff(list(first), list(second)))
    shortest = 3 if sorted(first) == sorted(second) else 4
    return max(len(first), len(second)) >= shortest and max(edits["+"], edits["-"]) == 1


def refuse_misspelt(
    values: Sequence[str], used: Iterable[str], named: Sequence[str], column: str
) -> None:
    """Refuse a level that looks like a slip for one in use, unless the config names it."""
    counts = Counter(value for value in values if not is_missing(value))
    meant = {spelling_key(name) for name in named}
    for level in used:
        for other, count in counts.items():
            if other == level or spelling_key(other) in meant:
                continue
            is_rare = count < min(3, counts[level]) or 5 * count <= counts[level]
            if plain(other) == plain(level) or (is_rare and _is_slip(other, level)):
                raise WorkflowError(
                    f"'{column}' holds both '{level}' and '{other}', which looks like another "
                    "spelling of it. If so, correct the sheet; if not, give it another name."
                )


def contrasts(
    values: Sequence[str], test: Sequence[str], reference: Sequence[str], column: str
) -> list[tuple[list[str], list[str]]]:
    """The (test levels, reference levels) pairs that a config asks for."""
    tested = find_levels(test, values, column, reference)
    baseline = find_levels(reference, values, column, test)
    if both := set(tested) & set(baseline):
        raise WorkflowError(f"{some(sorted(both))} is both the test and the reference.")
    levels = sorted(set(values) - blanks(values))
    if not tested:
        for level in levels:
            find_levels([level], levels, column, baseline)
    groups = [tested] if tested else [[level] for level in levels if level not in baseline]
    if not tested and not baseline and len(levels) == 2:
        groups.remove([usual_baseline(levels) or levels[0]])
    pairs = [
        (group, baseline or [level for level in levels if level not in group]) for group in groups
    ]
    if not pairs or not pairs[0][1]:
        raise WorkflowError(f"'{column}' has no second level to compare with: {some(levels)}.")
    return pairs


def side_name(levels: Sequence[str]) -> str:
    return " + ".join(levels) if len(levels) <= 3 else f"{len(levels)} others"
