"""What the curves leave: a shift per batch and cell state, as far as its samples agree on one."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from cytovi_workflow.model.correction.comparison import Comparison, sum_by
from cytovi_workflow.model.correction.matching import (
    as_points,
    balance,
    believed,
    consensus,
    find_states,
    marker_ranges,
)

STATES = 32
ROUNDS = 4
# A state's kernel, relative to the mean squared distance of a cell from its state's centre.
SOFTNESS = 0.4
HALF_TRUST = 10
# In a marker's range: the size of a likely shift, and of one that is no batch effect.
LIKELY, LARGEST = 0.1, 0.15
# One sample cannot show what is batch and what is its own, so it gets only slight shifts.
LIKELY_ALONE, LARGEST_ALONE = 0.04, 0.06
# Counts below this, on the arcsinh scale, are shifted in proportion, so that zeros stay.
TAPER = 0.5


def shifted(values: np.ndarray, moves: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """Where values are counts, zeros stay zeros and the rest stay above zero."""
    if counted:
        room = values.clip(0)
        moves = np.maximum(moves * np.minimum(room / TAPER, 1), -0.9 * room)
    return values + moves


@dataclass(frozen=True)
class Shifts:
    """Arrays are groups by states by markers."""

    weights: np.ndarray
    """With `biases`, the logits of the states."""
    biases: np.ndarray
    offsets: np.ndarray
    stretches: np.ndarray

    def shares(self, values: np.ndarray, group: int) -> np.ndarray:
        """States by cells. `values` have no NaN."""
        logits = self.weights[group] @ values.T + self.biases[group][:, None]
        logits -= logits.max(axis=0)
        np.exp(logits.clip(-30, out=logits), out=logits)
        return np.divide(logits, logits.sum(axis=0), out=logits)

    def __call__(self, values: np.ndarray, group: int, counted: np.ndarray) -> np.ndarray:
        if not self.offsets[group].any():
            return values
        filled = values.copy("K")
        np.copyto(filled, 0, where=np.isnan(values))
        shares = self.shares(filled, group)
        moves = (self.offsets[group].T @ shares).T + (self.stretches[group].T @ shares).T * values
        return shifted(values, moves, counted)

    @classmethod
    def none(cls, groups: int, states: int, markers: int) -> Self:
        zeros = np.zeros((groups, states, markers), dtype=np.float32)
        return cls(zeros, np.zeros((groups, states), dtype=np.float32), zeros, zeros)

    def around(self, centres: np.ndarray, precision: np.ndarray) -> Self:
        weights = (centres * precision).astype(np.float32)
        biases = (-0.5 * (centres * weights).sum(axis=2)).astype(np.float32)
        return replace(self, weights=weights, biases=biases)


def _moments(
    plan: Comparison, values: np.ndarray, shifts: Shifts
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Samples by states by markers: cells, mean and variance."""
    measured, filled = ~np.isnan(values), np.nan_to_num(values)
    sums = np.zeros((len(plan.unit_of_sample), shifts.biases.shape[1], 3 * values.shape[1]))
    order = np.argsort(plan.sample, stable=True)
    ends = np.bincount(plan.sample, minlength=len(sums)).cumsum()
    for sample, rows in enumerate(np.split(order, ends[:-1])):
        own = filled[rows].astype(float)
        shares = shifts.shares(filled[rows], plan.group_of_sample[sample])
        sums[sample] = shares @ np.hstack([measured[rows], own, own * own])
    cells, first, second = np.split(sums, 3, axis=2)
    mean = first / (cells + 1e-9)
    return cells, mean, (second / (cells + 1e-9) - mean**2).clip(0)


def _batch_effects(
    plan: Comparison, table: np.ndarray, weight: np.ndarray, say: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Per group its effect and the samples that this rests on; per sample what is left over."""
    unit_weight = sum_by(plan.unit_of_sample, weight)
    means = sum_by(plan.unit_of_sample, weight * table) / (unit_weight + 1e-9)
    group = plan.group_of_unit
    effects = np.zeros((group.max() + 1, *table.shape[1:]))
    for _ in range(8):
        target, others = consensus(plan, means - effects[group], unit_weight)
        linked = unit_weight * others * say[:, None]
        support = sum_by(group, linked)
        effects = sum_by(group, linked * (means - target)) / (support + 1e-9)
    return effects, support, table - (target + effects[group])[plan.unit_of_sample]


def fit_shifts(
    plan: Comparison, values: np.ndarray, encoded: np.ndarray, say: np.ndarray, seed: int
) -> Shifts:
    ranges = marker_ranges(values)
    points = as_points(values, ranges) * encoded
    means = find_states(points, STATES, seed)
    kernel = SOFTNESS * max(float(means.assign(points)[0].mean()), 1e-6) / np.sqrt(encoded.sum())
    centres, precision = means.centroids * ranges, encoded / ranges**2 / kernel
    shifts, group = Shifts.none(len(plan.members), *centres.shape), plan.group_of_sample
    effects, is_lone = shifts.offsets, plan.support[:, None, None] < 2
    has_anchor = np.bincount(plan.group_of_unit, plan.is_anchor)[:, None, None] > 0
    needs_several, largest = ~is_lone & ~has_anchor, np.where(is_lone, LARGEST_ALONE, LARGEST)
    for index in range(ROUNDS):
        shifts = shifts.around(centres + effects, precision)
        cells, mean, variance = _moments(plan, values, shifts)
        filled = cells / (cells + HALF_TRUST)
        even = balance(plan, cells.max(axis=2))[..., None]
        if not index:
            trust = even
        found, support, left = _batch_effects(plan, mean, filled * trust, say)
        worst = np.square(left / ranges * (cells > 0)).max(axis=2, keepdims=True)
        trust = even * believed(worst / LARGEST**2)
        samples = sum_by(group, filled * trust)
        pooled = (cells * variance).sum(axis=0) / (cells.sum(axis=0) + 1e-9)
        scatter = (filled * left**2).sum(axis=0) / (samples - 1).clip(0).sum(axis=0).clip(1)
        doubt = scatter / (samples + 1e-9) + pooled / (sum_by(group, cells) + 1e-9)
        likely = np.square(np.where(is_lone, LIKELY_ALONE, LIKELY) * ranges)
        # Where a batch has several samples, one of them cannot shift a state alone.
        several = np.where(needs_several, (2 * (samples - 1)).clip(0, 1), 1)
        belief = likely / (likely + doubt) * support / (support + 0.05) * several
        belief *= believed(np.square(found / ranges).max(axis=2, keepdims=True) / largest**2)
        belief *= sum_by(group, filled * even) / (sum_by(group, filled) + 1e-9)
        effects = belief * found
    spread = 0.5 * np.log(variance + np.square(0.02 * ranges))
    stretches = np.expm1(
        -(belief * _batch_effects(plan, spread, filled**2 * trust, say)[0]).clip(-0.4, 0.4)
    )
    own = sum_by(group, cells * mean) / (sum_by(group, cells) + 1e-9)
    offsets = -effects - stretches * own
    return replace(
        shifts, offsets=offsets.astype(np.float32), stretches=stretches.astype(np.float32)
    )
