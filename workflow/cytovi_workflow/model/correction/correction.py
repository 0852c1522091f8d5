"""The whole correction: a curve per batch and marker, then a shift per cell state."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import NamedTuple, Self

import numpy as np
from anndata import AnnData

from cytovi_workflow.core.neighbours import rows_by_code
from cytovi_workflow.model.correction.comparison import Comparison
from cytovi_workflow.model.correction.curves import Curves, column_quantiles
from cytovi_workflow.model.correction.matching import fit_curves
from cytovi_workflow.model.correction.shifts import Shifts, fit_shifts
from cytovi_workflow.model.correction.signal import Signal
from cytovi_workflow.model.layout import Layout

# Cells per pass: what stays in the cache. A power of two would make the columns compete for it.
BLOCK = 1008
FLAGS = ("counted", "supported")
COUNTING = ("cytof", "citeseq")
# Where the technology is not given, values without negatives and with this many zeros are counts.
ZERO_SHARE = 0.02
BRIGHT = 0.99
# A flexible curve would follow a lone sample's biology.
STIFFEST, LONE_FITS = 10.0, 7


def is_counted(technology: str, values: np.ndarray) -> bool:
    if technology in COUNTING:
        return True
    return not (values < 0).any() and (values == 0).sum() > ZERO_SHARE * np.isfinite(values).sum()


def first_gains(
    plan: Comparison, values: np.ndarray, technology: np.ndarray, shares: np.ndarray
) -> np.ndarray:
    """Groups by markers. Technologies start with their bright ends in one place."""
    names, codes = np.unique(technology, return_inverse=True)
    own = [values[codes[plan.group] == code] for code in range(len(names))]
    tops = np.concatenate([column_quantiles(part, (BRIGHT,)) for part in own])[codes]
    tops = np.where(tops > 0, tops, np.nan)
    gains = np.nansum(tops * shares, axis=0) / shares.sum(axis=0) / tops
    return np.where(gains > 0, gains, 1)


class Corrected(NamedTuple):
    values: np.ndarray
    evened: np.ndarray
    """For the encoder: also with the small shifts that only one sample supports."""


@dataclass(frozen=True)
class Correction:
    columns: np.ndarray
    """The markers that are corrected."""
    curves: Curves
    shifts: Shifts
    supported: np.ndarray
    """Per group, whether several donors or an anchor stand behind its shifts."""

    @classmethod
    def fit(cls, cells: AnnData, layout: Layout, seed: int) -> Self:
        # A marker kept from the encoder is one in which patients differ, such as a light chain.
        private = np.greater(layout.backbone, layout.encoded)
        columns = np.flatnonzero((layout.measured.sum(axis=0) > 1) & ~private)
        encoded = np.array(layout.encoded)[columns]
        plan = Comparison.of(cells.obs, layout.group_codes(cells.obs), len(columns), seed)
        drawn = np.asarray(cells.X[plan.rows], dtype=np.float32)
        technology = np.array([group.technology for group in layout.groups])
        counted = np.c_[list(map(is_counted, technology, (drawn[rows] for rows in plan.members)))]
        values = drawn.take(columns, axis=1)
        parts = [values[rows] for rows in plan.members]
        if not len(columns):
            curves = Curves.straight(parts, np.ones((1, 0)), counted)
            return cls(columns, curves, Shifts.none(1, 0, 0), np.ones(1, dtype=bool))
        shares = layout.measured[:, columns] * np.bincount(plan.group_of_sample)[:, None] ** 0.5
        # Mass cytometry's zeros cannot be spread out, so other technologies go onto its scale.
        on_mass = shares * (technology == "cytof")[:, None]
        shares = np.where(on_mass.any(axis=0), on_mass, shares)
        # Background is brought down to the batches that have none. Any other marker is left as
        # it is where it has no signal, and says nothing from there.
        signal = Signal(plan, values, technology)
        left = signal.silent & ~signal.is_background
        shares = shares * np.where(signal.is_background, signal.silent, ~left)
        shares = np.where(shares.any(axis=0), shares, layout.measured[:, columns])
        curves = Curves.straight(parts, first_gains(plan, values, technology, shares), counted)
        values[left[plan.group]] = np.nan
        stiffness = np.maximum(1, STIFFEST / plan.support**2)
        # A lone sample's curve can go astray in one fit, with no other sample to hold it.
        fits = [
            fit_curves(plan, values, curves, encoded, shares, stiffness, seed + 100 * index)
            for index in range(LONE_FITS if (plan.support < 2).any() else 1)
        ]
        curves, say = Curves.median([found for found, _ in fits]), fits[0][1]
        curves.moves[left] = 0
        shifts = fit_shifts(plan, curves(values, plan.group), encoded, say, seed)
        return cls(columns, curves, shifts, plan.support > 1)

    def __call__(self, values: np.ndarray, group: int) -> Corrected:
        """Of a block of one group's cells. NaN stays NaN."""
        evened = values.astype(np.float32, order="F")
        corrected = evened if self.supported[group] else evened.copy("K")
        if len(self.columns):
            curved = self.curves.of_group(group)(evened[:, self.columns], 0)
            if corrected is not evened:
                corrected[:, self.columns] = curved
            evened[:, self.columns] = self.shifts(curved, group, self.curves.counted[group])
        return Corrected(corrected, evened)

    def of_groups(self, values: np.ndarray, groups: np.ndarray) -> Corrected:
        both = np.empty((2, *values.shape), dtype=np.float32)
        for group, members in rows_by_code(groups):
            for rows in np.split(members, range(BLOCK, len(members), BLOCK)):
                both[0, rows], both[1, rows] = self(values[rows], group)
        return Corrected(*both)

    def arrays(self) -> dict[str, np.ndarray]:
        parts = (self.curves, self.shifts)
        named = {field.name: getattr(part, field.name) for part in parts for field in fields(part)}
        named |= {"columns": self.columns, "supported": self.supported}
        return named | {name: named[name].astype(np.int8) for name in FLAGS}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        arrays = {**arrays} | {name: arrays[name] > 0 for name in FLAGS}
        curves, shifts = ({f.name: arrays[f.name] for f in fields(k)} for k in (Curves, Shifts))
        return cls(arrays["columns"], Curves(**curves), Shifts(**shifts), arrays["supported"])
