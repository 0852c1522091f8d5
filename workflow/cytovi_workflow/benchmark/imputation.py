"""Fill in hidden values, and score what each method made of them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import stats
from sklearn.mixture import GaussianMixture

from cytovi_workflow.benchmark.hiding import masked
from cytovi_workflow.benchmark.imputers import boosted_trees, cycombine, cytofmerge, knn
from cytovi_workflow.benchmark.imputers.base import Known
from cytovi_workflow.benchmark.inputs import TAILS, codes, shared_values
from cytovi_workflow.benchmark.plan import OURS
from cytovi_workflow.config.model import Outputs, Recipe
from cytovi_workflow.core import keys

PEERS: dict[str, Callable[[Known, np.ndarray, Known, int], np.ndarray]] = {
    "knn": knn.predict,
    "cytofmerge": cytofmerge.predict,
    "cycombine": cycombine.predict,
    "boosted_trees": boosted_trees.predict,
}
Z_90 = 1.645
UNCERTAINTY_BINS = 10


class Filled(NamedTuple):
    """Cells by markers, on X's scale. Only the model gives more than a prediction."""

    predicted: np.ndarray
    sd: np.ndarray | None = None
    draw: np.ndarray | None = None


def impute_with(peer: str, cells: AnnData, wanted: np.ndarray, seed: int) -> np.ndarray:
    """A peer's predictions for the `wanted` gaps of masked cells, on X's scale; NaN elsewhere."""
    backbone, batch = shared_values(cells), codes(cells.obs[keys.BATCH])
    measured, predicted = ~np.isnan(cells.X), np.full(cells.shape, np.nan)
    alike: dict[bytes, list[int]] = {}
    for column in np.flatnonzero(wanted.any(axis=0)).tolist():
        alike.setdefault(np.r_[measured[:, column], wanted[:, column]].tobytes(), []).append(column)
    for columns in alike.values():
        have, lack = measured[:, columns[0]], wanted[:, columns[0]]
        donors, queries = Known(backbone[have], batch[have]), Known(backbone[lack], batch[lack])
        values = cells.X[np.ix_(have, columns)].astype(float)
        predicted[np.ix_(lack, columns)] = PEERS[peer](donors, values, queries, seed)
    return predicted


def fill(method: str, cells: AnnData, masks: list[np.ndarray], recipe: Recipe, seed: int) -> Filled:
    """What a method makes of the values that each mask, in its turn, hides."""
    filled = np.full((3 if method == OURS else 1, *cells.shape), np.nan, dtype=np.float32)
    for hidden in masks:
        given = masked(cells, hidden)
        if method == OURS:
            from cytovi_workflow.benchmark.refit import refit

            layers = refit(given, recipe, seed).layers(given, Outputs(imputed_draw=True), seed)
            parts = [layers[name] for name in (keys.IMPUTED, keys.IMPUTED_SD, keys.IMPUTED_DRAW)]
        else:
            parts = [impute_with(method, given, hidden, seed)]
        np.copyto(filled, parts, where=hidden)
    return Filled(*filled)


def marker_ranges(cells: AnnData) -> np.ndarray:
    """From the 0.1% to the 99.9% quantile: the unit of errors, so that markers compare."""
    span = np.ptp(np.nanquantile(cells.X, TAILS, axis=0), axis=0)
    return np.where(span > 0, span, 1)


def positivity_thresholds(cells: AnnData, hidden: np.ndarray) -> dict[int, float]:
    """Per hidden marker, where a two-component mixture of its measured values changes side."""
    thresholds = {}
    for column in np.flatnonzero(hidden.any(axis=0)):
        values = cells.X[:, column].astype(float)
        points = np.quantile(values[~np.isnan(values)], np.linspace(*TAILS, 1000))[:, None]
        mixture = GaussianMixture(2, random_state=0).fit(points)
        between = np.linspace(mixture.means_.min(), mixture.means_.max(), 200)
        low = mixture.predict(between[:, None]) == mixture.means_.argmin()
        thresholds[int(column)] = float(between[min(low.sum(), len(between) - 1)])
    return thresholds


def _marker_scores(truth: np.ndarray, guess: np.ndarray, threshold: float) -> dict[str, float]:
    varies = np.ptp(truth) > 0 and np.ptp(guess) > 0
    positive, called = truth > threshold, guess > threshold
    calls = int(positive.sum() + called.sum())
    return {
        "pearson": stats.pearsonr(truth, guess).statistic if varies else np.nan,
        "spearman": stats.spearmanr(truth, guess).statistic if varies else np.nan,
        "rmse": np.sqrt(np.mean((truth - guess) ** 2)),
        "wasserstein": stats.wasserstein_distance(truth, guess),
        "positivity_accuracy": np.mean(positive == called),
        "positivity_f1": 2 * (positive & called).sum() / max(calls, 1),
    }


def score_imputation(
    cells: AnnData,
    hidden: np.ndarray,
    predicted: np.ndarray,
    sd: np.ndarray | None = None,
    draw: np.ndarray | None = None,
    thresholds: dict[int, float] | None = None,
) -> pd.DataFrame:
    """One row per hidden marker. `cells` hold the truth; all arrays are on X's scale."""
    rows, ranges = [], marker_ranges(cells)
    for column, threshold in (thresholds or positivity_thresholds(cells, hidden)).items():
        scored, unit = hidden[:, column] & np.isfinite(predicted[:, column]), ranges[column]
        truth, guess = cells.X[scored, column] / unit, predicted[scored, column] / unit
        row = {"marker": cells.var_names[column]}
        if scored.any():
            row |= _marker_scores(truth, guess, threshold / unit)
        if sd is not None:
            row["coverage_90"] = np.mean(np.abs(truth - guess) <= Z_90 * sd[scored, column] / unit)
        if draw is not None:
            row["wasserstein_draw"] = stats.wasserstein_distance(truth, draw[scored, column] / unit)
        share = scored.sum() / hidden[:, column].sum()
        rows.append(row | {"cells_scored": scored.sum(), "share_imputed": share})
    return pd.DataFrame(rows)


def uncertainty_against_error(
    cells: AnnData, hidden: np.ndarray, predicted: np.ndarray, sd: np.ndarray
) -> pd.DataFrame:
    """Per marker and tenth of the stated uncertainty, its root mean square and the error's."""
    unit, tables = marker_ranges(cells), []
    for column in np.flatnonzero(hidden.any(axis=0)):
        rows = hidden[:, column]
        error = predicted[rows, column] - cells.X[rows, column]
        table = pd.DataFrame({"imputed_sd": sd[rows, column], "rmse": error}) / unit[column]
        tenth = (table["imputed_sd"].rank(method="first") - 1) * UNCERTAINTY_BINS // len(table)
        binned = table.pow(2).groupby(tenth).mean().pow(0.5)
        tables.append(binned.assign(marker=cells.var_names[column]))
    return pd.concat(tables, ignore_index=True)[["marker", "imputed_sd", "rmse"]]
