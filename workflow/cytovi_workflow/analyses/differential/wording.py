"""A design in words: its short name, and one sentence on what was compared."""

from collections.abc import Mapping, Sequence

import numpy as np

from cytovi_workflow.analyses.differential.questions import Question
from cytovi_workflow.analyses.differential.units import Design
from cytovi_workflow.sheets.levels import as_number

ANY_DIFFERENCE = "any difference"


def joined(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def spoken_factors(design: Design) -> dict[str, list[str]]:
    """The tested columns' levels for a sentence, in which a bare number would mean nothing."""
    return {
        column: [level if as_number(level) is None else f"{column} {level}" for level in levels]
        for column, levels in design.factors.items()
    }


def two_groups(design: Design) -> list[str]:
    """The reference and the test of a plain contrast, for a sentence."""
    factors = list(spoken_factors(design).values())
    return design.groups if factors[1:] else factors[0]


def _part(column: str, levels: Sequence[str]) -> str:
    if len(levels) == 1:
        return f"in {levels[0]}"
    return f"{levels[1]} vs {levels[0]}" if levels else f"per unit of {column}"


def contrast_name(factors: Mapping[str, Sequence[str]]) -> str:
    parts = [_part(*item) for item in factors.items() if len(item[1]) != 1]
    name = parts[0] if len(parts) == 1 else " x ".join(f"({part})" for part in parts)
    return " ".join(
        [name, *(_part(*item) for item in factors.items() if len(item[1]) == 1)]
    ).strip()


def ends(design: Design) -> list[str]:
    """Where a negative and a positive effect are higher."""
    if design.survival:
        return ["late or no event", "early event"]
    if design.slope is None and len(design.groups) == 2:
        return design.groups
    return ["smaller change", "greater change"] if design.groups else ["low values", "high values"]


def _what(design: Design, question: Question) -> str:
    donors = len(set(design.donor[design.group >= 0]))
    if design.survival:
        time, event = question.outcome
        return (
            f"A positive effect is a higher hazard of {event} over {time}, in {donors} donors with "
            f"{int(design.survival.event.sum())} events"
        )
    sizes = design.donors_in_groups(np.ones((1, len(design.donor)), bool))[0]
    (column, levels), *others = (
        item for item in spoken_factors(design).items() if len(item[1]) != 1
    )
    if levels and not others:
        reference, test = two_groups(design)
        return (
            f"A positive effect is higher in {test} ({sizes[1]} donors) than in "
            f"{reference} ({sizes[0]} donors)"
        )
    if not others:
        return f"Effects are {design.name}, in {donors} donors"
    change = f"{levels[1]} minus {levels[0]}" if levels else f"the slope on {column}"
    ways = [
        f"in {sides[1]} than in {sides[0]}" if sides else f"at higher {name}"
        for name, sides in others
    ]
    counts = "; ".join(
        f"{group}: {size}" for group, size in zip(design.groups, sizes, strict=False)
    )
    return (
        f"A positive effect means that {change} is greater {', and the more so '.join(ways)}, "
        f"in {donors} donors{f' ({counts})' if counts else ''}"
    )


def sentence(
    design: Design,
    question: Question,
    within: Mapping[str, Sequence[str]],
    adjusted: Sequence[str],
    strata: Sequence[str],
) -> str:
    tested = set(question.tested)
    held = [name for term in question.terms if tested < set(term) for name in term]
    held_at = [
        f"{name} is {[*question.variables[name].levels, 0][0]}"
        for name in dict.fromkeys(held)
        if tested and name not in tested
    ]
    where = [*held_at, *(f"{name} is {' or '.join(kept)}" for name, kept in within.items())]
    repeats = len(set(design.donor)) < len(design.donor)
    parts = [
        _what(design, question),
        where and f"where {joined(where)}",
        design.pairing and f"paired by {design.pairing}",
        repeats and not design.pairing and "with a random effect for each donor's samples",
        strata and f"stratified by {joined(strata)}",
        f"adjusted for {joined(adjusted)}" if adjusted else "with no covariates",
    ]
    return ", ".join(str(part) for part in parts if part) + "."
