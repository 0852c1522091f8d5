"""The samples as points: principal components, and what explains their variance."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.optimize import nnls

from cytovi_workflow.analyses.differential.sample_tests import empirical_log_odds
from cytovi_workflow.populations.summary import Summary

FEWEST_EVENTS = 100
FEWEST_CELLS = 5
RESIDUAL = "unexplained"


class View(NamedTuple):
    """Of one kind of feature."""

    components: pd.DataFrame
    """The first two, by the samples' rows in the sheet."""
    explained: np.ndarray
    """Their shares of the variance."""
    shares: pd.Series
    """The share of the variance that each column explains."""


def _kernel_product(one: sparse.sparray, other: sparse.sparray) -> float:
    """Of two groupings' centred kernels, without forming these matrices of samples by samples."""
    both, count = one.T @ other, one.shape[0]
    rows, columns = both.sum(axis=1), both.sum(axis=0)
    by_chance = (rows @ rows) * (columns @ columns) / count**2
    return both.power(2).sum() - 2 * rows @ both @ columns / count + by_chance


def variance_shares(features: np.ndarray, columns: Mapping[str, np.ndarray]) -> pd.Series:
    """Variance components of random effects, summed over features, by MIVQUE(0).

    Columns that group the samples alike share one component; one with a level per sample has none.
    """
    centred = features - features.mean(axis=0)
    groupings: dict[tuple[int, ...], list[str]] = {}
    for name, values in columns.items():
        codes = pd.factorize(values)[0]
        if 0 < codes.max() < len(codes) - 1:
            groupings.setdefault(tuple(codes), []).append(name)
    each = np.arange(len(centred))
    levels = [sparse.csr_array((np.ones(len(each)), (each, codes))) for codes in [*groupings, each]]
    products = np.array([[_kernel_product(one, other) for other in levels] for one in levels])
    squares = [np.square(one.T @ centred).sum() for one in levels]
    # These are the normal equations, and `nnls` takes their square root.
    sizes, axes = np.linalg.eigh(products)
    roots, axes = np.sqrt(sizes[kept := sizes > 1e-12 * sizes[-1]]), axes[:, kept]
    # Times each kernel's trace: the part of the sum of squares that the component accounts for.
    variances = nnls((axes * roots).T, squares @ axes / roots)[0] * products[-1]
    names = [*map(" or ".join, groupings.values()), RESIDUAL]
    return pd.Series(variances / (variances.sum() or 1), names)


def features(summary: Summary, rows: np.ndarray) -> dict[str, np.ndarray]:
    """Samples by features: log odds of populations, and means of the markers that all measured."""
    events, cells = summary.events[rows, None], summary.counts[rows, :, None]
    # Scaled to one depth, so that an absent population has the same value in every sample.
    depth = events / np.quantile(events, 0.1)
    log_odds = empirical_log_odds(summary.counts[rows] / depth, events / depth)
    values = np.where(cells >= FEWEST_CELLS, summary.sums[rows] / np.maximum(cells, 1), np.nan)
    values = values[:, :, summary.measured[rows].all(axis=0)].reshape(len(rows), -1)
    values = values[:, np.isfinite(values).mean(axis=0) >= 0.75]
    return {
        "population shares": log_odds,
        "marker means": np.nan_to_num(values - np.nanmean(values, axis=0)),
    }


def views(summary: Summary, columns: Mapping[str, list[str]]) -> dict[str, View]:
    """One per kind of feature, if three samples have enough events."""
    rows = np.flatnonzero(summary.events >= FEWEST_EVENTS)
    found: dict[str, View] = {}
    if len(rows) < 3:
        return found
    for kind, values in features(summary, rows).items():
        left, singular, _ = np.linalg.svd(values - values.mean(axis=0), full_matrices=False)
        if len(singular) < 2 or singular[0] < 1e-9:
            continue
        signs = np.sign(left[np.abs(left[:, :2]).argmax(axis=0), [0, 1]])
        found[kind] = View(
            pd.DataFrame(left[:, :2] * singular[:2] * signs, rows, ["pc1", "pc2"]),
            singular[:2] ** 2 / np.square(singular).sum(),
            variance_shares(values, {name: np.array(own)[rows] for name, own in columns.items()}),
        )
    return found
