"""Every kind of comparison as a formula over columns of the sheet, with one term to test."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product

import numpy as np

from cytovi_workflow.analyses.differential.formula import (
    BY_LEVEL,
    LOGARITHMS,
    Factor,
    Term,
    Variable,
    parse,
)
from cytovi_workflow.config.differential import Comparison, Interaction
from cytovi_workflow.core.errors import WorkflowError, some
from cytovi_workflow.core.keys import BATCH, DONOR, PANEL, SAMPLE
from cytovi_workflow.core.ordering import natural_order
from cytovi_workflow.sheets import levels
from cytovi_workflow.sheets.baselines import usual_baseline
from cytovi_workflow.sheets.levels import Sheet, column_name, find_column

EVENTS = {
    1: [1, "true", "y", "event", "dead", "died", "death", "deceased", "relapse", "progressed"],
    0: [0, "false", "n", "censored", "alive", "living"],
}


@dataclass
class Question:
    rows: np.ndarray
    """The rows of the sheet that it is about."""
    variables: dict[str, Variable]
    terms: list[Term]
    tested: Term
    """Empty for survival."""
    outcome: list[str] = field(default_factory=list)
    """For survival, the variables of time and event."""
    strata: list[str] = field(default_factory=list)


class Columns:
    """Reads the columns of a sheet as variables, in the rows that `within` keeps."""

    def __init__(self, sheet: Sheet, within: dict[str, list[str]]) -> None:
        self.sheet = sheet
        self.kept = np.ones(len(sheet[SAMPLE]), bool)
        for name, wanted in within.items():
            values = find_column(sheet, name)
            found = levels.find_levels(wanted, values, name)
            levels.refuse_misspelt(values, found, wanted, name)
            self.kept &= np.isin(values, found)
        if not self.kept.any():
            raise WorkflowError(f"No sample has all of {within}.")

    def values(self, name: str) -> list[str]:
        return np.array(find_column(self.sheet, name))[self.kept].tolist()

    def known(self, name: str) -> list[str]:
        values = self.values(name)
        return natural_order(set(values) - levels.blanks(values))

    def _coded(self, name: str, codes: dict[str, float], names: list[str]) -> Variable:
        values = [codes.get(value, np.nan) for value in find_column(self.sheet, name)]
        return Variable(np.where(self.kept, values, np.nan), names)

    def numbers(self, name: str, advice: str = "") -> Variable:
        known = (value for value in self.known(name) if not levels.is_missing(value))
        numbers = {value: levels.as_number(value) for value in known}
        if wrong := [value for value, number in numbers.items() if number is None]:
            raise WorkflowError(
                f"'{name}' should hold plain numbers, but has {some(wrong)}.{advice}"
            )
        return self._coded(name, {text: number or 0 for text, number in numbers.items()}, [])

    def grouped(self, name: str, groups: Sequence[Sequence[str]]) -> Variable:
        names = list(map(levels.side_name, groups))
        if len(set(names)) < len(names):
            names = list(map(" + ".join, groups))
        return self._coded(
            name, {level: code for code, group in enumerate(groups) for level in group}, names
        )

    def by_level(self, name: str, references: Sequence[str] = ()) -> Variable:
        """Spellings of one level are joined."""
        alike: dict[object, list[str]] = {}
        for level in self.known(name):
            alike.setdefault(levels.spelling_key(level), []).append(level)
        baseline = usual_baseline([group[0] for group in alike.values()]) or ""
        first = [key for key in map(levels.spelling_key, [*references, baseline]) if key in alike]
        groups = [alike[key] for key in dict.fromkeys([*first[:1], *alike])]
        return Variable(self.grouped(name, groups).values, [group[0] for group in groups])

    def covariate(self, name: str, references: Sequence[str] = ()) -> Variable:
        known = set(self.known(name))
        is_number = [levels.as_number(one) is not None for one in self.values(name) if one in known]
        if name in (BATCH, PANEL, DONOR) or 2 * sum(is_number) <= len(is_number):
            return self.by_level(name, references)
        return self.numbers(name, " If they are levels, list it in categorical_covariates.")

    def contrasts(self, asked: Comparison | Interaction, name: str) -> list[Variable]:
        """The column as two sides, once for each contrast."""
        if asked.continuous:
            return [self.numbers(name)]
        values, known = self.values(name), self.known(name)
        named, reference = [*asked.test, *asked.reference], asked.reference
        pairs = levels.contrasts(values, asked.test, reference, name)
        used = dict.fromkeys(level for pair in pairs for side in pair for level in side)
        levels.refuse_misspelt(find_column(self.sheet, name), used, named, name)
        if not named and (baseline := usual_baseline(known)):
            pairs = levels.contrasts(values, [], [baseline], name)
            # Beside healthy donors, responders against non-responders is a question too.
            rest = [level for level in known if level != baseline]
            if len(rest) == 2 and usual_baseline(rest):
                pairs += levels.contrasts(rest, [], [], name)
        elif not named and len(known) == 2:
            raise WorkflowError(
                f"Which of {some(known)} in '{name}' is the baseline? Add 'reference: {known[0]}' "
                f"or 'reference: {known[1]}'."
            )
        return [self.grouped(name, [reference, test]) for test, reference in pairs]

    def events(self, name: str) -> Variable:
        code_of = {word: code for code, words in EVENTS.items() for word in words}
        known = [value for value in self.known(name) if not levels.is_missing(value)]
        if wrong := [value for value in known if levels.spelling_key(value) not in code_of]:
            raise WorkflowError(
                f"'{name}' should hold 1 for an event and 0 for censoring, but has {some(wrong)}."
            )
        return self._coded(name, {one: code_of[levels.spelling_key(one)] for one in known}, [])


def _adjustments(columns: Columns, comparison: Comparison) -> dict[str, Variable]:
    ways = [(name, columns.covariate) for name in comparison.covariates]
    by_level = [*comparison.categorical_covariates, *comparison.strata]
    return {
        (found := column_name(columns.sheet, name)): read(found)
        for name, read in [*ways, *((name, columns.by_level) for name in by_level)]
    }


def _of_formula(columns: Columns, comparison: Comparison) -> Question:
    variables = _adjustments(columns, comparison)
    added = [(name,) for name in variables]

    def variable(factor: Factor) -> str:
        name = column_name(columns.sheet, factor.column)
        if factor.function in LOGARITHMS:
            numbers = columns.numbers(name).values
            if (numbers <= 0).any():
                raise WorkflowError(f"'{name}' holds 0 or less, which has no logarithm.")
            name = f"{factor.function}({name})"
            variables[name] = Variable(LOGARITHMS[factor.function](numbers), [])
        elif factor.function in BY_LEVEL or name in comparison.categorical_covariates:
            variables[name] = columns.by_level(name, comparison.reference)
        elif name not in variables:
            variables[name] = columns.covariate(name, comparison.reference)
        return name

    def is_steady(name: str) -> bool:
        """Puts the visit before the arm, so that a contrast reads as a change in each arm."""
        donors = columns.sheet.get(DONOR, columns.sheet[SAMPLE])
        pairs = set(zip(donors, map(str, variables[name].values), strict=True))
        return len(pairs) == len(set(donors))

    parsed = parse(comparison.formula or "")
    terms = [tuple(sorted(map(variable, term), key=is_steady)) for term in parsed]
    asked = [set(map(variable, term)) for term in parse(comparison.term or "")]
    tested = [term for term in terms if [set(term)] == asked]
    if not tested:
        known = levels.listed(map(":".join, terms))
        raise WorkflowError(
            f"'{comparison.term}' is not a term of the formula. There are: {known}."
        )
    every_level = [level for one in variables.values() for level in one.levels]
    for level in comparison.reference:
        levels.find_name(level, every_level, "a level of any column of the formula")
    for name in tested[0]:
        if found := variables[name].levels:
            levels.refuse_misspelt(find_column(columns.sheet, name), found, [], name)
        if len(found) == 1:
            raise WorkflowError(f"'{name}' has no second level to compare with: {some(found)}.")
    terms = list(dict.fromkeys([*terms, *added]))
    return Question(np.flatnonzero(columns.kept), variables, terms, tested[0])


def _of_survival(columns: Columns, comparison: Comparison) -> Question:
    variables = _adjustments(columns, comparison)
    strata = [column_name(columns.sheet, name) for name in comparison.strata]
    terms: list[Term] = [(name,) for name in variables if name not in strata]
    time, event = (column_name(columns.sheet, name) for name in comparison.columns[:2])
    variables |= {time: columns.numbers(time), event: columns.events(event)}
    if (variables[time].values < 0).any():
        raise WorkflowError(f"'{time}' holds a negative time.")
    return Question(np.flatnonzero(columns.kept), variables, terms, (), [time, event], strata)


def _of_columns(columns: Columns, comparison: Comparison, tested: dict[str, Variable]) -> Question:
    variables = _adjustments(columns, comparison) | tested
    terms = list(dict.fromkeys([*((name,) for name in variables), tuple(tested)]))
    compared = np.all([np.isfinite(one.values) for one in tested.values()], axis=0)
    return Question(np.flatnonzero(compared), variables, terms, tuple(tested))


def _tested(sheet: Sheet, comparison: Comparison) -> dict[str, Comparison | Interaction]:
    asked = filter(None, [comparison, comparison.interaction])
    return {column_name(sheet, one.column or ""): one for one in asked}


def questions(sheet: Sheet, comparison: Comparison) -> list[Question]:
    """A contrast of a column is a question of its own, on the samples of its two sides."""
    columns = Columns(sheet, comparison.within)
    if not comparison.column:
        return [(_of_formula if comparison.formula else _of_survival)(columns, comparison)]
    asked = _tested(sheet, comparison)
    sides = product(*(columns.contrasts(one, name) for name, one in asked.items()))
    return [_of_columns(columns, comparison, dict(zip(asked, one, strict=True))) for one in sides]


def overall_question(sheet: Sheet, comparison: Comparison) -> Question | None:
    """With every level of the columns whose test level is not named."""
    columns = Columns(sheet, comparison.within)
    if not comparison.column:
        return _of_formula(columns, comparison) if comparison.formula else None
    tested = {
        name: columns.contrasts(one, name)[0]
        if one.test or one.continuous
        else columns.by_level(name, one.reference)
        for name, one in _tested(sheet, comparison).items()
    }
    return _of_columns(columns, comparison, tested)
