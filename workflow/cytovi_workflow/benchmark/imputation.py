"""Hide measured values, fill them in with a peer, and score what any method made of them."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import stats
from sklearn.mixture import GaussianMixture

from cytovi_workflow import keys
from cytovi_workflow.benchmark.imputers import boosted_trees, cycombine, cytofmerge, knn
from cytovi_workflow.benchmark.imputers.base import Known
from cytovi_workflow.benchmark.inputs import TAILS, codes, shared_values

PEERS: dict[str, Callable[[Known, np.ndarray, Known, int], np.ndarray]] = {
    "knn": knn.predict,
    "cytofmerge": cytofmerge.predict,
    "cycombine": cycombine.predict,
    "boosted_trees": boosted_trees.predict,
}
Z_90 = 1.645


def hide_in_samples(cells: AnnData, groups: Sequence[Sequence[str]]) -> np.ndarray:
    """Which values to hide so that samples, in turn, lack one group of markers each.

    One group alone is hidden in every other sample.
    """
    samples = cells.obs.drop_duplicates(keys.SAMPLE)
    # Taking turns batch by batch leaves each marker measured in each batch, where that can be.
    order = samples.sort_values([keys.BATCH], kind="stable")[keys.SAMPLE]
    turn = pd.Index(order.astype(str)).get_indexer(cells.obs[keys.SAMPLE].astype(str))
    hidden = np.zeros(cells.shape, dtype=bool)
    for index, group in enumerate(groups):
        hidden |= np.outer(turn % max(len(groups), 2) == index, cells.var_names.isin(group))
    return hidden & ~np.isnan(cells.X)


def hide_in_half(cells: AnnData, marker: str, seed: int) -> np.ndarray:
    """The paper's split: one marker, in a random half of the cells."""
    half = np.random.default_rng(seed).permutation(cells.n_obs) % 2 == 0
    return np.outer(half, cells.var_names == marker) & ~np.isnan(cells.X)


def masked(cells: AnnData, hidden: np.ndarray) -> AnnData:
    """The cells as if the hidden values had never been measured: each pattern is a panel."""
    values = np.where(hidden, np.nan, cells.X).astype(np.float32)
    obs, lacks = cells.obs.copy(), np.isnan(values)
    pattern = np.unique(np.packbits(lacks, axis=1), axis=0, return_inverse=True)[1]
    obs[keys.PANEL] = pd.Categorical(pattern.astype(str))
    var = pd.DataFrame({keys.BACKBONE: ~lacks.any(axis=0)}, index=cells.var_names)
    return AnnData(values, obs=obs, var=var)


def impute_with(peer: str, cells: AnnData, wanted: np.ndarray, seed: int) -> np.ndarray:
    """A peer's predictions for the `wanted` gaps of masked cells, on X's scale; NaN elsewhere."""
    backbone, batch = shared_values(cells), codes(cells.obs[keys.BATCH])
    measured, predicted = ~np.isnan(cells.X), np.full(cells.shape, np.nan)
    alike: dict[bytes, list[int]] = {}
    for column in np.flatnonzero(wanted.any(axis=0)):
        alike.setdefault(np.r_[measured[:, column], wanted[:, column]].tobytes(), []).append(column)
    for columns in alike.values():
        have, lack = measured[:, columns[0]], wanted[:, columns[0]]
        donors, queries = Known(backbone[have], batch[have]), Known(backbone[lack], batch[lack])
        values = cells.X[np.ix_(have, columns)].astype(float)
        predicted[np.ix_(lack, columns)] = PEERS[peer](donors, values, queries, seed)
    return predicted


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
        thresholds[column] = float(between[min(low.sum(), len(between) - 1)])
    return thresholds


def _marker_scores(truth: np.ndarray, guess: np.ndarray, threshold: float) -> dict[str, float]:
    varies = np.ptp(truth) > 0 and np.ptp(guess) > 0
    positive, called = truth > threshold, guess > threshold
    return {
        "pearson": stats.pearsonr(truth, guess).statistic if varies else np.nan,
        "spearman": stats.spearmanr(truth, guess).statistic if varies else np.nan,
        "rmse": np.sqrt(np.mean((truth - guess) ** 2)),
        "wasserstein": stats.wasserstein_distance(truth, guess),
        "positivity_accuracy": np.mean(positive == called),
        "positivity_f1": 2 * (positive & called).sum() / max(positive.sum() + called.sum(), 1),
    }


def score_imputation(
    cells: AnnData,
    hidden: np.ndarray,
    predicted: np.ndarray,
    sd: np.ndarray | None = None,
    draw: np.ndarray | None = None,
) -> pd.DataFrame:
    """One row per hidden marker. `cells` hold the truth; all arrays are on X's scale."""
    rows, ranges = [], marker_ranges(cells)
    for column, threshold in positivity_thresholds(cells, hidden).items():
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
