"""The cells and values that a benchmark hands to each method."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData, read_h5ad

from cytovi_workflow.core import keys
from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.core.markers import marker_key

TAILS = (0.001, 0.999)
FEWEST_LABELLED = 200


def codes(column: pd.Series | np.ndarray) -> np.ndarray:
    """Numbers 0, 1, ... for the levels that occur; -1 where there is none."""
    return pd.factorize(column, sort=True)[0]


def shared_markers(cells: AnnData) -> np.ndarray:
    """Which markers every cell has a measurement of."""
    return ~np.isnan(cells.X).any(axis=0)


def unit_range(values: np.ndarray) -> np.ndarray:
    """Each column's 0.1% and 99.9% quantiles as 0 and 1, clipped there."""
    low, high = np.quantile(values, TAILS, axis=0)
    return np.clip((values - low) / np.where(high > low, high - low, 1), 0, 1)


def z_scores(values: np.ndarray) -> np.ndarray:
    spread = values.std(axis=0)
    return (values - values.mean(axis=0)) / np.where(spread > 0, spread, 1)


def shared_values(cells: AnnData) -> np.ndarray:
    """The shared markers in unit range, so that no peer is thrown by a few extreme events.

    Technologies have no scale in common, so each is scaled on its own.
    """
    values = np.asarray(cells.X[:, shared_markers(cells)], dtype=np.float64)
    technology = codes(cells.obs.get(keys.TECHNOLOGY, np.zeros(cells.n_obs)))
    for level in np.unique(technology):
        values[technology == level] = unit_range(values[technology == level])
    return values


def even_draw(groups: np.ndarray, total: int, seed: int) -> np.ndarray:
    """Sorted positions of `total` cells, shared evenly between groups; small ones give all."""
    order = np.random.default_rng(seed).permutation(len(groups))
    turn = pd.Series(groups[order]).groupby(groups[order]).cumcount().to_numpy()
    return np.sort(order[np.argsort(turn, kind="stable")[:total]])


def uniformly_drawn(obs: pd.DataFrame) -> np.ndarray:
    """Which cells are not among the rare ones added to the subsample."""
    return ~np.asarray(obs.get(keys.TOP_UP, np.zeros(len(obs))), dtype=bool)


def benchmark_rows(obs: pd.DataFrame, total: int, seed: int) -> np.ndarray:
    """Uniformly drawn rows, shared evenly between batches."""
    uniform = np.flatnonzero(uniformly_drawn(obs))
    return uniform[even_draw(codes(obs[keys.BATCH])[uniform], total, seed)]


def read_cells(subsample: Path, total: int, seed: int) -> AnnData:
    cells = read_h5ad(subsample)
    return cells[benchmark_rows(cells.obs, total, seed)].copy()


def labelled_rows(obs: pd.DataFrame) -> np.ndarray:
    """The rows with a given label, if they are enough to score integration on; else none."""
    rows = np.flatnonzero(pd.notna(obs.get(keys.LABEL, np.full(len(obs), None))))
    if len(rows) < FEWEST_LABELLED:
        return rows[:0]
    pairs = obs[[keys.LABEL, keys.BATCH]].iloc[rows].drop_duplicates()[keys.LABEL]
    return rows if pairs.nunique() > 1 and pairs.duplicated().any() else rows[:0]


def find_markers(names: Sequence[str], among: Sequence[str], setting: str) -> list[str]:
    """The cohort's spelling of markers that the config names."""
    known = {marker_key(marker): marker for marker in among}
    if unknown := [name for name in names if marker_key(name) not in known]:
        raise WorkflowError(
            f"{setting} names {', '.join(unknown)}; choose from {', '.join(among)}."
        )
    return [known[marker_key(name)] for name in names]
