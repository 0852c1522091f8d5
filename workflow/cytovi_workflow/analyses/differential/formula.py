"""Model formulas. formulaic only parses them: the columns are built here, so nothing is run."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from cytovi_workflow.core.errors import WorkflowError

Term = tuple[str, ...]
"""The variables that a term multiplies."""
LOGARITHMS = {"log": np.log, "log2": np.log2, "log10": np.log10}
BY_LEVEL = {"C", "factor"}
CALL = re.compile(r"(\w+)\((`[^`]+`|[\w.]+)\)")


class Factor(NamedTuple):
    """A column as a formula names it."""

    column: str
    function: str = ""


@dataclass
class Variable:
    """A column, ready for a model."""

    values: np.ndarray
    """Per row of the sheet, a number or the index of a level. NaN if it has none."""
    levels: list[str]
    """The reference first. Empty for numbers."""


class Side(NamedTuple):
    """One variable's part in a coefficient: a slope, one level, or a level against another."""

    variable: str
    level: int | None = None
    is_contrast: bool = False


def _factor(text: str, is_name: bool) -> Factor:
    if is_name:
        return Factor(text)
    call = CALL.fullmatch(text)
    if not call or call[1] not in BY_LEVEL | set(LOGARITHMS):
        raise WorkflowError(
            f"A formula cannot compute '{text}'. It takes columns of the sample sheet, C(column) "
            "for numbers that are levels, and log, log2 or log10 of a column. Put anything else in "
            "a column of its own."
        )
    return Factor(call[2].strip("`"), call[1])


def parse(text: str) -> list[tuple[Factor, ...]]:
    """The terms of a formula, without its intercept."""
    from formulaic import Formula, SimpleFormula
    from formulaic.errors import FormulaicError

    if "|" in text:
        raise WorkflowError(
            f"Leave the random effect out of '{text}': the samples of one donor are tied together "
            "by the sheet's 'donor' column."
        )
    try:
        parsed = Formula(text)
    except (FormulaicError, SyntaxError) as error:
        raise WorkflowError(
            f"'{text}' is not a formula: {str(error).splitlines()[0]} Put a column's name between "
            "backticks if it has spaces or signs."
        ) from None
    if not isinstance(parsed, SimpleFormula):
        raise WorkflowError(f"'{text}' should have nothing before the ~.")
    return [
        tuple(_factor(one.expr, one.eval_method.value == "lookup") for one in term.factors)
        for term in parsed
        if term.degree
    ]


def coefficients(
    term: Term, terms: Sequence[Term], variables: Mapping[str, Variable]
) -> list[tuple[Side, ...]]:
    """A term's columns under R's treatment coding."""

    def sides(name: str) -> list[Side]:
        rest = set(term) - {name}
        is_contrast = not rest or rest in map(set, terms)
        count = len(variables[name].levels)
        levels = [Side(name, level, is_contrast) for level in range(is_contrast, count)]
        return levels if count else [Side(name)]

    return list(product(*map(sides, term)))


def columns(
    coefficients: Sequence[Sequence[Side]], variables: Mapping[str, Variable], rows: np.ndarray
) -> np.ndarray:
    found = np.ones((len(rows), len(coefficients)))
    for column, sides in zip(found.T, coefficients, strict=True):
        for name, level, _ in sides:
            values = variables[name].values[rows]
            column *= values if level is None else values == level
    return found
