"""From a comparison and the sample sheet to linear designs in which the donor is the unit."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from cytovi_workflow.config.differential import Comparison
from cytovi_workflow.core.errors import WorkflowError, some
from cytovi_workflow.core.keys import BATCH, DONOR, PANEL, SAMPLE
from cytovi_workflow.sheets import levels
from cytovi_workflow.sheets.levels import Sheet, sheet_of
from cytovi_workflow.sheets.samples import Sample

MIN_DONORS = 3


@dataclass
class Design:
    """One contrast. A unit is all files of one donor in one group; other arrays are per file."""

    name: str
    groups: list[str]
    """The reference first. Empty for a continuous column."""
    rows: np.ndarray
    """The rows of the sample sheet that take part."""
    unit: np.ndarray
    donor: list[str]
    tested: np.ndarray
    """An indicator of each group but the first, or the continuous value."""
    terms: dict[str, np.ndarray] = field(default_factory=dict)
    """The columns that each adjustment adds."""
    pair: list[str] | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def first_files(self) -> np.ndarray:
        """Per unit, the position of one of its files."""
        return np.unique(self.unit, return_index=True)[1]

    @property
    def group(self) -> np.ndarray:
        """Per unit, its index in `groups`; 0 if there are none."""
        indicated = self.tested[self.first_files, : len(self.groups[1:])]
        return (indicated @ np.arange(1, len(self.groups))).astype(int)

    def total(self, per_sample: np.ndarray) -> np.ndarray:
        """Sum an array with one row per sample of the sheet into one row per unit."""
        sums = np.zeros((self.unit.max() + 1, *per_sample.shape[1:]))
        np.add.at(sums, self.unit, per_sample[self.rows])
        return sums

    def matrices(self, events: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Per unit, the tested and the nuisance columns: the mean of its files that have events.

        Weighting by events would turn chance differences in depth into terms to estimate.
        """
        weight = np.ones(len(self.rows)) if events is None else (events[self.rows] > 0) + 1e-12
        mix = (self.unit == np.arange(self.unit.max() + 1)[:, None]) * weight
        mix /= mix.sum(axis=1, keepdims=True)
        return mix @ self.tested, mix @ np.column_stack(
            [np.ones(len(weight)), *self.terms.values()]
        )


def basis(columns: np.ndarray) -> np.ndarray:
    """An orthonormal basis of the columns' span, in which aliased terms have dropped out."""
    left, singular, _ = np.linalg.svd(columns, full_matrices=False)
    return left[:, singular > 1e-7 * singular.max(initial=0)]


def residual_df(tested: np.ndarray, nuisance: np.ndarray) -> int | None:
    """The residual degrees of freedom, or None if the nuisance columns explain a tested one."""
    span = basis(nuisance)
    rank = span.shape[1] + tested.shape[1]
    norms = np.linalg.norm(tested, axis=0)
    if not norms.all() or basis(np.column_stack([span, tested / norms])).shape[1] < rank:
        return None
    return len(tested) - rank


def find_column(sheet: Sheet, name: str) -> list[str]:
    return sheet[levels.find_name(name, sheet, "a column of the sample sheet")]


def indicators(values: Sequence[object]) -> np.ndarray:
    return np.array(
        [[value == level for level in dict.fromkeys(values)] for value in values], float
    )


def cross_table(title: str, down: Sequence[str], across: Sequence[str], donors: list[str]) -> str:
    counts = Counter(
        (row, column) for row, column, _ in set(zip(down, across, donors, strict=True))
    )
    header = list(dict.fromkeys(across))
    lines = [[title, *header]]
    lines += [[row, *(str(counts[row, name]) for name in header)] for row in dict.fromkeys(down)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    body = ("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
    return "\n    ".join([" Donors:", *body])


def _numbers(name: str, values: list[str], advice: str = "") -> np.ndarray:
    numbers = [levels.as_number(value) for value in values]
    if wrong := {value for value, number in zip(values, numbers, strict=True) if number is None}:
        raise WorkflowError(
            f"'{name}' should hold plain numbers, but has {some(sorted(wrong))}.{advice}"
        )
    return np.array(numbers, float)[:, None]


def _covariate(name: str, values: list[str], categorical: bool) -> np.ndarray:
    numeric = sum(levels.as_number(value) is not None for value in values)
    if categorical or name.casefold() in (BATCH, PANEL, DONOR) or numeric <= len(values) / 2:
        return indicators([levels.spelling_key(value) for value in values])
    numbers = _numbers(name, values, " If they are levels, list it in categorical_covariates.")
    return (numbers - numbers.mean()) / (numbers.std() or 1)


def _usable_rows(sheet: Sheet, comparison: Comparison) -> list[int]:
    rows = list(range(len(sheet[SAMPLE])))
    for name, wanted in comparison.within.items():
        values = find_column(sheet, name)
        kept = levels.find_levels(wanted, values, name)
        rows = [row for row in rows if values[row] in kept]
    return rows


def _donors(sheet: Sheet, comparison: Comparison) -> list[str]:
    donors = sheet.get(DONOR) or find_column(sheet, comparison.paired_by or SAMPLE)
    named = zip(donors, sheet[SAMPLE], strict=True)
    return [sample if levels.is_missing(donor) else donor for donor, sample in named]


def _in_several_groups(keys: Sequence[str], group_of: Mapping[int, str]) -> set[int]:
    """The rows whose key occurs in more than one group."""
    seen = defaultdict(set)
    for row, group in group_of.items():
        seen[keys[row]].add(group)
    return {row for row in group_of if len(seen[keys[row]]) > 1}


def _design(
    sheet: Sheet, comparison: Comparison, name: str, groups: list[str], group_of: dict[int, str]
) -> Design:
    """`group_of` gives each usable row's group, or its number as text."""
    notes, donors = [], _donors(sheet, comparison)

    def keep_only(rows: set[int], reason: str) -> None:
        if dropped := [row for row in group_of if row not in rows]:
            notes.append(f"Left out, {reason}: {some(sheet[SAMPLE][r] for r in dropped)}.")
            for row in dropped:
                del group_of[row]

    def column(name: str) -> list[str]:
        values = find_column(sheet, name)
        return [values[row] for row in group_of]

    for needed in comparison.columns[1:]:
        blank = map(levels.is_missing, find_column(sheet, needed))
        keep_only({row for row, gap in enumerate(blank) if not gap}, f"with no '{needed}'")

    pairings = {}
    if comparison.paired_by:
        pairings[comparison.paired_by] = find_column(sheet, comparison.paired_by)
    repeated = {donors[row] for row in _in_several_groups(donors, group_of)}
    if 2 * len(repeated) > len({donors[row] for row in group_of}):
        pairings.setdefault(DONOR, donors)
    elif repeated and groups and not pairings:
        notes.append(f"Not paired, since few donors are in both groups: {some(sorted(repeated))}.")
    for pairing, keys in pairings.items():
        if not (partnered := _in_several_groups(keys, group_of)):
            raise WorkflowError(
                f"It is paired, but no value of '{pairing}' is in both groups. For groups of "
                "different donors, leave paired_by out."
            )
        keep_only(partnered, f"with no partner in '{pairing}'")

    donor, group = [donors[row] for row in group_of], list(group_of.values())
    shown = group if groups else ["all"] * len(group)
    table = cross_table(BATCH, column(BATCH), shown, donor)
    sizes = Counter(side for side, _ in set(zip(shown, donor, strict=True)))
    for side in groups or ["all"]:
        if sizes[side] < MIN_DONORS:
            raise WorkflowError(
                " ".join([f"'{side}' has {sizes[side]} donors, and a test needs three.", *notes])
                + table
            )

    # Without pairing, a donor's several values of a continuous column are averaged.
    units = list(zip(donor, group if groups or pairings else shown, strict=True))
    number = {unit: index for index, unit in enumerate(dict.fromkeys(units))}
    design = Design(
        name=name,
        groups=groups,
        rows=np.array(list(group_of)),
        unit=np.array([number[unit] for unit in units]),
        donor=donor,
        tested=(np.array(group)[:, None] == np.array(groups[1:])).astype(float)
        if groups
        else _numbers(comparison.column, group),
        notes=notes,
    )
    if residual_df(*design.matrices()) is None:
        raise WorkflowError(f"'{comparison.column}' is the same in all its donors.")

    def adjust(term: str, values: list[str], columns: np.ndarray) -> None:
        design.terms[term] = columns
        freedom = residual_df(*design.matrices())
        if freedom is None:
            raise WorkflowError(
                f"'{comparison.column}' cannot be told from '{term}'."
                + cross_table(term, values, group, donor)
            )
        if freedom < 1:
            raise WorkflowError(f"There are too few donors to adjust for '{term}' too.{table}")

    for pairing, keys in pairings.items():
        pair = [keys[row] for row in group_of]
        if pair != design.pair:
            design.pair = pair
            adjust(pairing, pair, indicators(pair))
    for term in (BATCH, PANEL):
        values = column(term)
        if _is_private(values, design):
            notes.append(f"Not adjusted for {term}: nearly every donor has its own.")
        elif len(set(values)) > 1:
            adjust(term, values, indicators(values))
            if not comparison.adjust_batch:
                del design.terms[term]
    for term in comparison.covariates + comparison.categorical_covariates:
        by_level = term in comparison.categorical_covariates
        adjust(term, column(term), _covariate(term, column(term), by_level))
    return design


def _is_private(batches: list[str], design: Design) -> bool:
    """Whether nearly every unit has its own batches, whose effect is then part of their spread."""
    of_unit = defaultdict(set)
    for unit, batch in zip(design.unit, batches, strict=True):
        of_unit[unit].add(batch)
    sizes = Counter(map(frozenset, of_unit.values())).values()
    smallest_group = np.bincount(design.group).min()
    return len(sizes) > len(of_unit) * 2 / 3 and max(sizes) <= max(2, smallest_group / 3)


def designs(sheet: Sheet, comparison: Comparison) -> list[Design]:
    """One design per contrast that the comparison asks for."""
    values, rows = find_column(sheet, comparison.column), _usable_rows(sheet, comparison)
    if comparison.continuous:
        numbers = {row: values[row] for row in rows if not levels.is_missing(values[row])}
        return [_design(sheet, comparison, f"per unit of {comparison.column}", [], numbers)]
    found = []
    for test, reference in levels.contrasts(
        [values[row] for row in rows], comparison.test, comparison.reference, comparison.column
    ):
        groups = [levels.side_name(reference), levels.side_name(test)]
        if groups[0] == groups[1]:
            groups = [" + ".join(reference), " + ".join(test)]
        side = dict.fromkeys(reference, groups[0]) | dict.fromkeys(test, groups[1])
        group_of = {row: side[values[row]] for row in rows if values[row] in side}
        found.append(_design(sheet, comparison, f"{groups[1]} vs {groups[0]}", groups, group_of))
    return found


def overall_design(sheet: Sheet, comparison: Comparison) -> Design | None:
    """Whether any of three or more groups differs, if the comparison names no test level."""
    values = find_column(sheet, comparison.column)
    rows = [row for row in _usable_rows(sheet, comparison) if not levels.is_missing(values[row])]
    groups = sorted({values[row] for row in rows})
    if comparison.continuous or comparison.test or len(groups) < 3:
        return None
    return _design(sheet, comparison, "any difference", groups, {row: values[row] for row in rows})


def design_problems(
    samples: Sequence[Sample],
    comparisons: Mapping[str, Comparison],
    model_covariates: Sequence[str],
) -> list[str]:
    """One message per comparison that cannot be tested."""
    sheet, problems = sheet_of(samples), []
    removed = {levels.spelling_key(name) for name in model_covariates}
    for name, comparison in comparisons.items():
        try:
            if levels.spelling_key(comparison.column) in removed:
                raise WorkflowError(
                    f"'{comparison.column}' is a covariate of the model, which would remove the "
                    "very effect to be tested. Take it out of the model's covariates."
                )
            designs(sheet, comparison)
            overall_design(sheet, comparison)
        except WorkflowError as error:
            problems.append(f"Comparison '{name}': {error}")
    return problems
