"""What a design is adjusted for, and the checks that it can still be estimated."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from cytovi_workflow.analyses.differential.questions import Question
from cytovi_workflow.analyses.differential.units import MIN_DONORS, Design
from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.core.keys import BATCH, PANEL, SAMPLE, TECHNOLOGY
from cytovi_workflow.sheets.levels import Sheet

MOST_TABLE_ROWS = 20


def cross_table(design: Design, title: str, values: Sequence[object]) -> str:
    """Donors by `values`, which are per file, and by group."""
    across = np.array(design.groups or ["all"])[design.group][design.unit]
    cells = set(zip(map(str, values), across, design.donor[design.unit], strict=True))
    counts = Counter((row, column) for row, column, _ in cells)
    header, rows = list(dict.fromkeys(across)), list(dict.fromkeys(map(str, values)))
    lines = [[title, *header]]
    lines += [[row, *(str(counts[row, name]) for name in header)] for row in rows[:MOST_TABLE_ROWS]]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    body = ("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
    return "\n    ".join([" Donors:", *body])


def check_sizes(design: Design, sheet: Sheet, question: Question) -> None:
    files = design.rows[design.first_files]
    sizes = [
        (level, question.variables[name].values[files] == number, MIN_DONORS)
        for name, known in design.factors.items()
        for number, level in enumerate(known)
    ]
    groups = enumerate(design.groups or ["all"])
    sizes += [(name, design.group == number, design.fewest_donors) for number, name in groups]
    for name, units, fewest in sizes:
        if (count := len(set(design.donor[units]))) < fewest:
            problem = f"'{name}' has {count} donors, and a test needs {fewest}."
            batches = np.array(sheet[BATCH])[design.rows]
            raise WorkflowError(
                " ".join([problem, *design.notes]) + cross_table(design, BATCH, batches)
            )


def runs_of(design: Design, values: np.ndarray) -> list[frozenset[str]]:
    """Per unit, the batches or panels of its files."""
    return list(map(frozenset, np.split(values, design.first_files[1:])))


def _is_private(design: Design, values: np.ndarray) -> bool:
    """Whether nearly every donor has its own batches, whose effect is then part of their spread."""
    runs = runs_of(design, values)
    members = set(zip(runs, design.donor, strict=True))
    sizes = Counter(run for run, _ in members).values()
    smallest = design.donors_in_groups(np.ones((1, len(runs)), bool)).min()
    return len(sizes) > len(members) * 2 / 3 and max(sizes) <= max(2, smallest / 3)


class Adjustments:
    """Adds terms to a design one by one, to name the one that makes the test impossible."""

    def __init__(self, design: Design, question: Question) -> None:
        self.design, self.tested = design, ":".join(question.tested or question.outcome[:1])
        self.effective: list[str] = []
        self.rank = 0
        self._check("", [])

    def _check(self, name: str, values: Sequence[object]) -> bool:
        """Whether the last term added anything to the model."""
        projection = self.design.layout().unweighted()
        table = cross_table(self.design, name, values) if len(values) else ""
        if not projection.contrast.any(axis=1).all():
            if not name:
                raise WorkflowError(
                    f"'{self.tested}' cannot be estimated: it does not vary, a combination of "
                    "its levels has no sample, or the formula lacks its columns on their own."
                )
            raise WorkflowError(f"'{self.tested}' cannot be told from '{name}'.{table}")
        if not projection.sandwich().df[0]:
            raise WorkflowError(f"There are too few donors to adjust for '{name}' too.{table}")
        before, self.rank = self.rank, int(projection.span.any(axis=1).sum())
        return self.rank > before

    @property
    def information(self) -> float:
        return np.square(self.design.layout().unweighted().residuals(self.design.tested)).sum()

    def add(
        self, name: str, columns: np.ndarray, values: Sequence[object], keep: bool = True
    ) -> None:
        rank, terms = self.rank, dict(self.design.terms)
        self.design.terms[name] = columns
        is_effective = self._check(name, values)
        if not keep:
            self.rank, self.design.terms = rank, terms
        elif is_effective:
            self.effective.append(name)


def technical(design: Design, sheet: Sheet, question: Question) -> dict[str, np.ndarray]:
    """Per file, the technology, batch and panel, where they can and need to be adjusted for."""
    found = {}
    for name in (TECHNOLOGY, BATCH, PANEL):
        values = np.array(sheet.get(name, [""] * len(sheet[SAMPLE])))[design.rows]
        if len(set(values)) == 1 or name in question.variables:
            continue
        if name != TECHNOLOGY and _is_private(design, values):
            design.notes.append(f"Not adjusted for {name}: nearly every donor has its own.")
        else:
            found[name] = values
    return found
