"""Who takes part in a question: donors, their units, and whether they are paired."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from cytovi_workflow.analyses.differential.formula import Term, coefficients, columns
from cytovi_workflow.analyses.differential.layout import Layout
from cytovi_workflow.analyses.differential.questions import Question
from cytovi_workflow.analyses.differential.units import Design
from cytovi_workflow.core.errors import WorkflowError, some
from cytovi_workflow.core.keys import ANCHOR, DONOR, SAMPLE
from cytovi_workflow.sheets.donors import one_spelling, with_donors
from cytovi_workflow.sheets.levels import Sheet, find_column, is_missing

LEAST_WITHIN = 0.25
"""The share of the tested term's variation that must lie within donors for a paired test."""
MANY_SETS = 20


def numbered(keys: Iterable[object]) -> np.ndarray:
    """Numbers in order of first appearance."""
    numbers: dict[object, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], int)


def _pairs(sheet: Sheet, name: str) -> list[str]:
    return one_spelling(find_column(sheet, name), name)


def donors_of(sheet: Sheet, paired_by: str | None = None) -> np.ndarray:
    """Without a donor, a pair or else a sample is one. All runs of an anchor are one donor's."""
    given = with_donors(sheet).get(DONOR, [])
    if all(map(is_missing, given)):
        given = _pairs(sheet, paired_by) if paired_by else sheet[SAMPLE]
    donors = np.where(list(map(is_missing, given)), sheet[SAMPLE], given).astype(object)
    anchors = np.array(sheet.get(ANCHOR, []))
    for anchor in sorted(name for name in set(anchors) if not is_missing(name)):
        alike = set(donors[anchors == anchor])
        donors[np.isin(donors, list(alike))] = min(alike)
    return donors


def term_columns(question: Question, term: Term, rows: np.ndarray) -> np.ndarray:
    found = coefficients(term, question.terms, question.variables)
    return columns(found, question.variables, rows)


class Participants:
    """Narrows a question's rows to those that can be used, with a note for each loss."""

    def __init__(self, sheet: Sheet, question: Question, paired_by: str | None) -> None:
        self.sheet, self.question, self.rows = sheet, question, question.rows
        self.notes: list[str] = []
        self.donors = self.blocks = donors_of(sheet, paired_by)
        self.pairing = ""
        self.sets: dict[str, np.ndarray] = {}
        """A `paired_by` column whose sets are too large or too few to be the replicates."""
        for name, variable in question.variables.items():
            self._keep(np.isfinite(variable.values[self.rows]), f"with no '{name}'")
        if not paired_by and list(self.donors) == sheet[SAMPLE] != sheet.get(DONOR):
            self.notes.append("The sheet names no donors, so each sample counts as one.")
        if paired_by:
            self._pair_by(paired_by)
        if not self.pairing and question.tested and self._varies_within_blocks():
            self.pairing = DONOR
        if self.pairing:
            partnered = self._units_in_block() > 1
            if not partnered.any() or not self._share_within():
                raise WorkflowError(
                    f"It is paired, but no value of '{self.pairing}' is in both groups. For groups "
                    "of different donors, leave paired_by out."
                )
            self._keep(partnered, f"with no partner in '{self.pairing}'")

    def _keep(self, kept: np.ndarray, reason: str) -> None:
        if not kept.all():
            lost = (self.sheet[SAMPLE][row] for row in self.rows[~kept])
            self.notes.append(f"Left out, {reason}: {some(lost)}.")
            self.rows = self.rows[kept]
        if not len(self.rows):
            raise WorkflowError(" ".join(["No sample is left.", *self.notes]))

    def _keys(self, names: Sequence[str]) -> list[tuple[float, ...]]:
        values = (self.question.variables[name].values for name in names)
        return list(zip(*(one[self.rows] for one in [*values, *self.sets.values()]), strict=True))

    def _units(self) -> np.ndarray:
        return numbered(
            zip(self.donors[self.rows], self._keys(list(self.question.variables)), strict=True)
        )

    def _units_in_block(self) -> np.ndarray:
        """Per file."""
        blocks = self.blocks[self.rows]
        sizes = Counter(block for block, _ in set(zip(blocks, self._units(), strict=True)))
        return np.array([sizes[block] for block in blocks])

    def _pair_by(self, name: str) -> None:
        given = np.array(_pairs(self.sheet, name), object)
        self._keep(~np.array(list(map(is_missing, given[self.rows]))), f"with no '{name}'")
        pairs, donors = given[self.rows], self.donors[self.rows]
        members = set(zip(pairs, donors, strict=True))
        places = set(zip(pairs, self._keys(self.question.tested), strict=True))
        is_nested = len(members) == len(set(donors))
        is_matched = len(places) >= len(members) or len(set(pairs)) >= MANY_SETS
        if name.casefold() == DONOR or (is_nested and len(members) == len(set(pairs))):
            self.pairing = name
        elif is_nested and is_matched and not self._varies_within_blocks():
            self.pairing, self.blocks = name, given
        else:
            self.sets[name] = numbered(given)

    def _share_within(self) -> float:
        """Of the tested term's variation; 0 if any of its columns varies only between blocks."""
        design = self.design()
        others = [term for term in self.question.terms if term != self.question.tested]
        files = design.rows[design.first_files]
        # A formula may name the donor itself, which is the pairing.
        held = [term_columns(self.question, term, files) for term in others if term != (DONOR,)]
        nuisance = np.column_stack([np.ones(len(files)), *held])
        whole, paired = (
            Layout(design.tested, nuisance, design.block, paired).unweighted()
            for paired in (False, True)
        )
        if not paired.contrast.any(axis=1).all():
            return 0
        within, total = (np.square(one.residuals(design.tested)).sum() for one in (paired, whole))
        return float(within / total)

    def _varies_within_blocks(self) -> bool:
        blocks = self.blocks[self.rows]
        repeated = set(blocks[self._units_in_block() > 1])
        return 2 * len(repeated) > len(set(blocks)) and self._share_within() >= LEAST_WITHIN

    def tie_by(self, runs: np.ndarray) -> None:
        """Make one block of the donors that share a run, if each donor has only one."""
        donors = self.donors[self.rows]
        is_nested = len(set(zip(donors, runs[self.rows], strict=True))) == len(set(donors))
        if is_nested and not self.pairing:
            self.blocks = runs

    def design(self) -> Design:
        """With no terms yet."""
        block, unit = numbered(self.blocks[self.rows]), self._units()
        order = np.lexsort((unit, numbered(self.donors[self.rows]), block))
        rows, unit = self.rows[order], numbered(unit[order])
        first = np.unique(unit, return_index=True)[1]
        return Design(
            rows=rows,
            unit=unit,
            donor=self.donors[rows[first]],
            block=block[order][first],
            pairing=self.pairing,
            tested=term_columns(self.question, self.question.tested, rows[first]),
            notes=self.notes,
        )
