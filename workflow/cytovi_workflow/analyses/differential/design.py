"""From a comparison and the sample sheet to designs, or to the reason why there is none."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd

from cytovi_workflow.analyses.differential import wording
from cytovi_workflow.analyses.differential.adjustments import (
    Adjustments,
    check_sizes,
    runs_of,
    technical,
)
from cytovi_workflow.analyses.differential.formula import Side, coefficients
from cytovi_workflow.analyses.differential.layout import independent
from cytovi_workflow.analyses.differential.participants import Participants, numbered, term_columns
from cytovi_workflow.analyses.differential.questions import (
    Columns,
    Question,
    overall_question,
    questions,
)
from cytovi_workflow.analyses.differential.units import MIN_EVENTS, Design, Survival
from cytovi_workflow.config.differential import Comparison
from cytovi_workflow.core.errors import WorkflowError, some
from cytovi_workflow.core.indicators import indicators
from cytovi_workflow.core.keys import BATCH, PANEL, SAMPLE, TECHNOLOGY
from cytovi_workflow.sheets import levels
from cytovi_workflow.sheets.levels import Sheet, sheet_of
from cytovi_workflow.sheets.samples import Sample

LEAST_INFORMATION = 1 / 3
Measured = Mapping[str, tuple[str, Hashable]]
"""By sample: its technology, and its markers or the name of their panel."""


def measured_in(obs: pd.DataFrame) -> Measured:
    firsts = obs.drop_duplicates(SAMPLE)[[SAMPLE, TECHNOLOGY, PANEL]].astype(str)
    return {sample: (technology, panel) for sample, technology, panel in firsts.to_numpy()}


def with_panels(sheet: Sheet, measured: Measured) -> Sheet:
    """Fill in the technologies and, where the sheet names none, the panels."""
    found = [measured.get(name, ("", "")) for name in sheet[SAMPLE]]
    panels = [f"panel{number + 1}" for number in numbered(markers for _, markers in found)]
    technologies = [technology for technology, _ in found]
    return (
        sheet
        | ({} if any(sheet[PANEL]) else {PANEL: panels})
        | ({TECHNOLOGY: technologies} if any(technologies) else {})
    )


def _with_groups(design: Design, question: Question, compared: Mapping[str, list[int]]) -> Design:
    """`compared` has each tested variable's levels, by number."""
    files, variables = design.rows[design.first_files], question.variables
    factors = {name: [variables[name].levels[i] for i in used] for name, used in compared.items()}
    by_level = [name for name in compared if compared[name]]
    cells = [cell[::-1] for cell in product(*(compared[name] for name in by_level[::-1]))]
    number = {cell: index for index, cell in enumerate(cells)}
    of_unit = np.array([variables[name].values[files] for name in by_level]).reshape(-1, len(files))
    slopes = [variables[name].values[files] for name in compared if name not in by_level]
    return replace(
        design,
        factors=factors,
        groups=[
            ", ".join(variables[name].levels[i] for name, i in zip(by_level, cell, strict=True))
            for cell in cells
            if cell
        ],
        group=np.array([number.get(tuple(cell), -1) for cell in of_unit.T]),
        slope=np.prod(slopes, axis=0) if slopes else None,
    )


def _with_survival(design: Design, question: Question, runs: Mapping[str, np.ndarray]) -> Design:
    if repeated := [donor for donor, count in Counter(design.donor).items() if count > 1]:
        raise WorkflowError(
            f"Donor {some(repeated)} has samples that differ in {some(question.variables)}. "
            "Survival needs one value a donor: choose one visit with 'within'."
        )
    files = design.rows[design.first_files]
    time, event = (question.variables[name].values[files] for name in question.outcome)
    keys = [question.variables[name].values[files] for name in question.strata]
    stratum = numbered(
        zip(0 * time, *keys, *(runs_of(design, one) for one in runs.values()), strict=True)
    )
    held = [term_columns(question, term, files) for term in question.terms]
    covariates = independent(np.column_stack([np.ones(len(files)), *held]))
    at_risk = (time >= time[:, None]) & (stratum == stratum[:, None])
    informative, needed = int(event @ (at_risk.sum(axis=1) > 1)), MIN_EVENTS + covariates.shape[1]
    if informative < needed:
        raise WorkflowError(
            f"'{question.outcome[1]}' has {informative} events while another donor of the same "
            f"stratum is at risk, and this model needs {needed}."
        )
    log_rank = event - (event / at_risk.sum(axis=1)) @ at_risk
    return replace(
        design, tested=log_rank[:, None], survival=Survival(time, event, stratum, covariates)
    )


def _whole(
    sheet: Sheet, comparison: Comparison, question: Question
) -> tuple[Design, list[str], list[str]]:
    """The design that tests all of the term's columns at once, its adjustments and its strata."""
    who = Participants(sheet, question, comparison.paired_by)
    every = {name: list(range(len(question.variables[name].levels))) for name in question.tested}
    design = _with_groups(who.design(), question, every)
    check_sizes(design, sheet, question)
    runs, strata = technical(design, sheet, question), []
    batches = np.array(sheet[BATCH])
    if BATCH not in {*runs, *question.variables} and len(set(batches[design.rows])) > 1:
        # The few donors who share an unadjusted batch are not independent.
        who.tie_by(batches)
        design = _with_groups(who.design(), question, every)
    if question.outcome:
        runs = runs if comparison.adjust_batch else {}
        design = _with_survival(design, question, runs)
        if len(set(zip(design.unit, np.array(sheet[PANEL])[design.rows], strict=True))) < len(
            design.rows
        ):
            design.notes.append(
                "Each donor's several samples were pooled. If they are visits, choose the first "
                "with 'within': later ones exist only for those who survived."
            )
        varying = [name for name in runs if len(set(runs_of(design, runs[name]))) > 1]
        runs, strata = {}, [*question.strata, *varying]
    adjustments = Adjustments(design, question)
    for name, sets in who.sets.items():
        adjustments.add(name, indicators(sets[design.rows]), [])
    for term in question.terms:
        if term != question.tested:
            shown = (
                np.array(sheet[term[0]])[design.rows] if term[0] in sheet and not term[1:] else []
            )
            adjustments.add(":".join(term), term_columns(question, term, design.rows), shown)
    before = adjustments.information
    for name, values in runs.items():
        adjustments.add(name, indicators(values), list(values), comparison.adjust_batch)
    if runs and adjustments.information < LEAST_INFORMATION * before:
        design.notes.append(
            f"'{adjustments.tested}' mostly goes with {wording.joined(list(runs))}, so few donors "
            "decide the result."
        )
    parts = {":".join(term) for term in question.terms if set(term) & set(question.tested)}
    return design, [name for name in adjustments.effective if name not in parts], strata


def _compared(sides: Sequence[Side]) -> dict[str, list[int]]:
    return {
        name: [] if level is None else [0, level] if is_contrast else [level]
        for name, level, is_contrast in sides
    }


def _unused(sheet: Sheet, comparison: Comparison, asked: Sequence[Question]) -> list[str]:
    """A note on the samples of levels that no contrast has."""
    lost = set(np.flatnonzero(Columns(sheet, comparison.within).kept)).difference(
        *(one.rows for one in asked)
    )
    found = (
        " / ".join(sheet[name][row] or "blank" for name in asked[0].tested) for row in sorted(lost)
    )
    return [f"Left out, as not compared: {len(lost)} samples, of {some(found)}."] if lost else []


def designs(sheet: Sheet, comparison: Comparison) -> list[Design]:
    """One design per contrast that the comparison asks for."""
    found, asked = [], questions(sheet, comparison)
    for question in asked:
        whole, adjusted, strata = _whole(sheet, comparison, question)
        whole.notes += _unused(sheet, comparison, asked)
        every = coefficients(question.tested, question.terms, question.variables)
        for column, sides in enumerate(every):
            design = _with_groups(whole, question, _compared(sides))
            design.tested = whole.tested[:, [column]]
            design.terms = whole.terms | {"": np.delete(whole.tested, column, 1)[whole.unit]}
            design.name = (
                wording.contrast_name(design.factors) or f"hazard of {question.outcome[1]}"
            )
            design.sentence = wording.sentence(
                design, question, comparison.within, adjusted, strata
            )
            found.append(design)
    return found


def overall_design(sheet: Sheet, comparison: Comparison) -> Design | None:
    """Whether any of the term's contrasts differs, if it has several and none is singled out."""
    question = overall_question(sheet, comparison)
    if not question or len(coefficients(question.tested, question.terms, question.variables)) < 2:
        return None
    try:
        return replace(_whole(sheet, comparison, question)[0], name=wording.ANY_DIFFERENCE)
    except WorkflowError:
        # Levels that are too small alone may still be pooled into a reference.
        return None


def design_problems(
    samples: Sequence[Sample],
    comparisons: Mapping[str, Comparison],
    model_covariates: Sequence[str],
    measured: Measured | None = None,
) -> list[str]:
    """One message per comparison that cannot be tested."""
    sheet, problems = with_panels(sheet_of(samples), measured or {}), []
    removed = {levels.spelling_key(name) for name in model_covariates}
    for name, comparison in comparisons.items():
        try:
            question = questions(sheet, comparison)[0]
            for column in [*question.tested, *question.outcome]:
                if levels.spelling_key(column) in removed:
                    raise WorkflowError(
                        f"'{column}' is a covariate of the model, which would remove the very "
                        "effect to be tested. Take it out of the model's covariates."
                    )
            designs(sheet, comparison)
        except WorkflowError as error:
            problems.append(f"Comparison '{name}': {error}")
    return problems
