"""Transformed values to the model's range, and back."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from cytovi_workflow.core.neighbours import rows_by_code

ROBUST_QUANTILES = (0.001, 0.999)
RANK_KNOTS = 257


def _fit_knots(values: np.ndarray, method: str) -> np.ndarray:
    """For one marker, the values that map to evenly spaced levels from 0 to 1."""
    if method == "rank":
        knots = np.quantile(values, np.linspace(0, 1, RANK_KNOTS))
    elif method == "zscore":
        knots = values.mean(dtype=float) + np.array([0, values.std(dtype=float)])
    else:
        knots = np.quantile(values, ROBUST_QUANTILES if method == "quantile" else (0, 1))
    if knots[-1] > knots[0]:
        return knots
    # Hardly any cell differs from the rest, or none does.
    return knots[0] + np.linspace(0, np.ptp(values) or 1, len(knots))


def _interpolate(given: np.ndarray, knots: np.ndarray, inverse: bool) -> np.ndarray:
    """Tied knots count as one, at their middle level."""
    found, levels = np.full_like(given, np.nan), np.linspace(0, 1, knots.shape[1])
    for marker in np.flatnonzero(~np.isnan(knots[:, 0])):
        distinct, tie = np.unique(knots[marker], return_inverse=True)
        middle = np.bincount(tie, levels) / np.bincount(tie)
        source, target = (middle, distinct) if inverse else (distinct, middle)
        found[:, marker] = np.interp(given[:, marker], source, target)
    return found


def scale(values: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Map cells by markers through `knots` (markers by levels). Two knots never clip."""
    if knots.shape[1] == 2:
        return (values - knots[:, 0]) / (knots[:, 1] - knots[:, 0])
    return _interpolate(values, knots, inverse=False)


def unscale(scaled: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """The inverse of `scale`."""
    if knots.shape[1] == 2:
        return scaled * (knots[:, 1] - knots[:, 0]) + knots[:, 0]
    return _interpolate(scaled, knots, inverse=True)


@dataclass(frozen=True)
class Scaler:
    """Fitted scaling: a monotone map per group and marker."""

    knots: np.ndarray
    """Groups by markers by levels; NaN where a group's scale has no such marker."""

    @classmethod
    def fit(cls, values: np.ndarray, groups: np.ndarray, pools: np.ndarray, method: str) -> Self:
        """Fit on cells' `values`. Groups with the same entry in `pools` are scaled together."""
        size = RANK_KNOTS if method == "rank" else 2
        knots = np.full((len(pools), values.shape[1], size), np.nan, dtype=np.float32)
        for pool in np.unique(pools):
            for marker, column in enumerate(values[pools[groups] == pool].T):
                if len(measured := column[~np.isnan(column)]):
                    knots[pools == pool, marker] = _fit_knots(measured, method)
        return cls(knots)

    @cached_property
    def common(self) -> np.ndarray:
        """The scale on which corrected values of all groups are given."""
        with warnings.catch_warnings(action="ignore"):
            return np.nanmean(self.knots, axis=0)

    def scale(self, values: np.ndarray, groups: np.ndarray) -> np.ndarray:
        scaled = np.empty(values.shape, dtype=np.float32)
        for group, rows in rows_by_code(groups):
            scaled[rows] = scale(values[rows], self.knots[group])
        return scaled
