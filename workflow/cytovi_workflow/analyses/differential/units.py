"""A contrast as arrays: which files make up a unit, and which units belong to one donor."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from cytovi_workflow.analyses.differential.layout import Layout

MIN_EVENTS = 5
"""For survival, and one more for each column of covariates."""
MIN_DONORS = 3
MIN_DONORS_IN_CELL = 2
"""For each combination of levels in an interaction."""


class Survival(NamedTuple):
    """Per unit."""

    time: np.ndarray
    event: np.ndarray
    stratum: np.ndarray
    covariates: np.ndarray


@dataclass
class Design:
    """One contrast. A unit is the files of one donor that agree in every column of the model."""

    rows: np.ndarray
    """Per file, its row in the sample sheet. Files are sorted by unit, and units by block."""
    unit: np.ndarray
    """Per file."""
    donor: np.ndarray
    block: np.ndarray
    """Per unit, the number of its donor or matched pair. Blocks are independent."""
    pairing: str
    """The column within whose values the effect is measured, if any."""
    tested: np.ndarray
    """Units by tested columns. For survival, the log-rank score."""
    terms: dict[str, np.ndarray] = field(default_factory=dict)
    """Files by columns, for everything else in the model."""
    name: str = ""
    groups: list[str] = field(default_factory=list)
    """The combinations of levels that are compared: references first, the first column fastest."""
    group: np.ndarray = field(default_factory=lambda: np.zeros(0, int))
    """Per unit, its index in `groups`; 0 if there are none, and -1 if it is in none."""
    factors: dict[str, list[str]] = field(default_factory=dict)
    """The tested columns, each with its levels that are compared. A slope has none."""
    slope: np.ndarray | None = None
    """Per unit, the number that the effect is per unit of."""
    survival: Survival | None = None
    sentence: str = ""
    """What was compared, in whom, and what was adjusted for."""
    notes: list[str] = field(default_factory=list)

    @property
    def first_files(self) -> np.ndarray:
        """Per unit, the position of its first file."""
        return np.flatnonzero(np.diff(self.unit, prepend=-1))

    @property
    def fewest_donors(self) -> int:
        """In each group, for a test to be made."""
        return MIN_DONORS_IN_CELL if sum(map(bool, self.factors.values())) > 1 else MIN_DONORS

    def total(self, per_sample: np.ndarray) -> np.ndarray:
        """Sum an array with one row per sample of the sheet into one row per unit."""
        return np.add.reduceat(per_sample[self.rows], self.first_files, dtype=float)

    def donors_in_groups(self, usable: np.ndarray) -> np.ndarray:
        """Populations by groups, given which units each population can use."""
        if self.pairing:
            # Half a pair says nothing about the groups.
            starts = np.flatnonzero(np.diff(self.block, prepend=-1))
            usable = usable & (np.add.reduceat(usable, starts, 1, int)[:, self.block] > 1)
        counts = []
        for group in range(len(self.groups) or 1):
            units = np.flatnonzero(self.group == group)
            starts = np.unique(self.donor[units], return_index=True)[1]
            counts.append(np.logical_or.reduceat(usable[:, units], np.sort(starts), 1).sum(axis=1))
        return np.column_stack(counts)

    def layout(self, events: np.ndarray | None = None) -> Layout:
        """A unit's columns are the mean of its files that have events.

        Weighting by events would turn chance differences in depth into terms to estimate.
        """
        weight = np.ones(len(self.rows)) if events is None else (events[self.rows] > 0) + 1e-12
        columns = np.column_stack([np.ones(len(weight)), *self.terms.values()])
        sums = np.add.reduceat(weight[:, None] * columns, self.first_files)
        return Layout(self.tested, sums[:, 1:] / sums[:, :1], self.block, bool(self.pairing))
