"""Cytometry's own measures of a correction, per marker."""

import numpy as np
import pandas as pd

from cytovi_workflow.benchmark.inputs import TAILS

LEVELS = (np.arange(500) + 0.5) / 500


def _by_batch(values: np.ndarray, batch: np.ndarray) -> list[np.ndarray]:
    clipped = np.clip(values, *np.quantile(values, TAILS, axis=0))
    return [clipped[batch == level] for level in np.unique(batch)]


def _spread(batches: list[np.ndarray]) -> np.ndarray:
    """The standard deviation within batches."""
    variance = np.average([own.var(axis=0) for own in batches], 0, list(map(len, batches)))
    return np.where(variance > 0, np.sqrt(variance), np.nan)


def earth_movers(groups: list[np.ndarray]) -> np.ndarray:
    """Per marker, the mean earth mover's distance between two groups of cells."""
    quantiles = np.sort([np.quantile(own, LEVELS, axis=0) for own in groups], axis=0)
    count = len(groups)
    # Among sorted values, the gap after the k-th separates k * (count - k) pairs.
    pairs = np.arange(1, count) * np.arange(count - 1, 0, -1)
    return pairs @ np.diff(quantiles, axis=0).mean(axis=1) / (count * (count - 1) / 2)


def marker_measures(before: np.ndarray, after: np.ndarray, batch: np.ndarray) -> pd.DataFrame:
    """The distance is in units of the corrected spread, so that shrinking values gains nothing."""
    batches = _by_batch(after, batch)
    spread = _spread(batches)
    ratio = spread / _spread(_by_batch(before, batch))
    return pd.DataFrame({"emd": earth_movers(batches) / spread, "spread_ratio": ratio})
