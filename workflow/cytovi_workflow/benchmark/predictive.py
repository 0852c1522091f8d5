"""The posterior predictive check: do simulated replicates vary as the measurements do?"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from sklearn.decomposition import FactorAnalysis

from cytovi_workflow.benchmark.inputs import TAILS
from cytovi_workflow.benchmark.plan import OURS
from cytovi_workflow.core import keys

DRAWS = 10


def factor_analysis_draws(values: np.ndarray, factors: int, seed: int) -> np.ndarray:
    """Draws by cells by markers: each cell's factors from their posterior, then noise."""
    random = np.random.default_rng(seed)
    # The fit depends on mean and covariance alone, so a few rows that have both stand for all.
    mean, share = values.mean(axis=0, dtype=float), values.shape[1] / len(values)
    root = np.linalg.qr(values - mean, mode="r") * share**0.5
    model = FactorAnalysis(factors, svd_method="lapack", tol=0.02 * share)
    model.fit(mean + np.vstack([root, -root]))
    loadings, noise = model.components_, model.noise_variance_
    covariance = np.linalg.inv(np.eye(len(loadings)) + loadings / noise @ loadings.T)
    spread = random.multivariate_normal(np.zeros(len(loadings)), covariance, (DRAWS, len(values)))
    return random.normal((model.transform(values) + spread) @ loadings + model.mean_, noise**0.5)


def _variation(values: np.ndarray, axis: int) -> np.ndarray:
    """The coefficient of variation along `axis`, averaged over the draws on the first."""
    mean = values.mean(axis)
    return (values.std(axis) / np.where(mean > 0, mean, np.nan)).mean(axis=0)


def variations(
    cells: AnnData, draws: Sequence[np.ndarray], factors: int, seed: int
) -> pd.DataFrame:
    """Measured and predicted coefficients of variation, per cell and per marker of each panel."""
    tables = []
    for panel, rows in cells.obs.groupby(keys.PANEL, observed=True).indices.items():
        block = np.ix_(rows, ~np.isnan(cells.X[rows]).any(axis=0))
        # A coefficient of variation needs a positive scale, which transformed values lack.
        low, high = np.quantile(cells.X[block], TAILS, axis=0)
        unit = np.where(high > low, high - low, 1)
        measured, *ours = ((values[block] - low) / unit for values in (cells.X, *draws))
        if len(rows) <= measured.shape[1]:
            continue
        size = max(1, min(factors, measured.shape[1] - 1))
        replicates = {
            OURS: np.array(ours),
            "factor_analysis": factor_analysis_draws(measured, size, seed),
        }
        for method, drawn in replicates.items():
            for per, axis in (("cell", 2), ("marker", 1)):
                pair = {
                    "measured": _variation(measured[None].clip(0, 1), axis),
                    "predicted": _variation(np.clip(drawn, 0, 1), axis),
                }
                tables.append(pd.DataFrame({"method": method, "per": per, "panel": panel} | pair))
    return pd.concat(tables, ignore_index=True).dropna()


def agreement(points: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "method": method,
            "per": per,
            "mae": (own["predicted"] - own["measured"]).abs().mean(),
            "pearson": own["predicted"].corr(own["measured"]),
            "spearman": own["predicted"].corr(own["measured"], method="spearman"),
        }
        for (method, per), own in points.groupby(["method", "per"], sort=False)
    )
