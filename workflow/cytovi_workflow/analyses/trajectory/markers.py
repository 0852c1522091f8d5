"""How markers change along a lineage, judged on the cells that measured them.

An imputed value is a smooth function of the latent, as a fate is, so even a marker that is pure
noise can correlate strongly with a fate once imputed.
"""

import numpy as np
import pandas as pd
from scipy.interpolate import BSpline

GRID_POINTS = 50
SPLINES = 12
PENALTIES = np.logspace(-2, 5, 8)
MIN_CELLS = 30


def correlations(values: np.ndarray, known: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Pearson's r of each column with `target`, over the rows where the column is known."""
    result = np.full(values.shape[1], np.nan)
    for column in np.flatnonzero(known.sum(axis=0) >= MIN_CELLS):
        rows = known[:, column]
        with np.errstate(invalid="ignore", divide="ignore"):
            result[column] = np.corrcoef(values[rows, column], target[rows])[0, 1]
    return result


def rank_drivers(
    values: pd.DataFrame, measured: np.ndarray, fates: pd.DataFrame, pseudotime: np.ndarray
) -> pd.DataFrame:
    """Per fate, markers by their correlation with its probability; with one fate, with time."""
    matrix, tables = values.to_numpy(), []
    for fate in fates:
        target = fates[fate].to_numpy() if fates.shape[1] > 1 else pseudotime
        table = pd.DataFrame(
            {
                "fate": fate,
                "marker": values.columns,
                "correlation": correlations(matrix, measured, target),
                "measured_cells": measured.sum(axis=0),
                "correlation_imputed": correlations(matrix, np.ones_like(measured), target),
            }
        ).sort_values("correlation", ascending=False)
        table.insert(1, "rank", np.arange(1, len(table) + 1))
        tables.append(table)
    return pd.concat(tables, ignore_index=True)


def _smooth(basis: np.ndarray, values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, ...]:
    """A penalised spline's coefficients and their covariance; the penalty is chosen by GCV."""
    gram, moment = basis.T @ (basis * weights[:, None]), basis.T @ (weights * values)
    bend = np.diff(np.eye(SPLINES), 2, axis=0)
    inverses = np.linalg.pinv(gram + PENALTIES[:, None, None] * (bend.T @ bend), hermitian=True)
    fits = inverses @ moment
    squares = weights @ values**2 - 2 * fits @ moment + ((fits @ gram) * fits).sum(axis=1)
    freedom = weights.sum() - np.einsum("pij,ji->p", inverses, gram)
    best = np.argmin(squares / freedom**2)
    return fits[best], inverses[best] * max(squares[best], 0) / freedom[best]


def fit_trends(
    values: pd.DataFrame, measured: np.ndarray, fates: pd.DataFrame, pseudotime: np.ndarray
) -> pd.DataFrame:
    """Per fate and marker, a GAM of its value on pseudotime, with cells weighted by their fate."""
    matrix, tables = values.to_numpy(), []
    for fate in fates:
        weights = fates[fate].to_numpy().clip(0)
        end = np.quantile(pseudotime, 0.99, weights=weights, method="inverted_cdf")
        knots = np.arange(-3, SPLINES + 1) * end / (SPLINES - 3)
        spline = BSpline(knots, np.eye(SPLINES), 3)
        basis, on_path = spline(pseudotime), (pseudotime <= end) & (weights > 0.01)
        grid = np.linspace(0, end, GRID_POINTS)
        grid_basis = spline(grid)
        for column, marker in enumerate(values.columns):
            rows = np.flatnonzero(measured[:, column] & on_path)
            if weights[rows].sum() < MIN_CELLS:
                continue
            fit, covariance = _smooth(
                basis[rows], matrix[rows, column].astype(float), weights[rows]
            )
            error = np.sqrt(((grid_basis @ covariance) * grid_basis).sum(axis=1))
            trend = {"pseudotime": grid, "value": grid_basis @ fit, "standard_error": error}
            tables.append(pd.DataFrame({"fate": fate, "marker": marker} | trend))
    if not tables:
        return pd.DataFrame(columns=["fate", "marker", "pseudotime", "value", "standard_error"])
    return pd.concat(tables, ignore_index=True)
