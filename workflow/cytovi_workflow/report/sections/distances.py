"""How far batches and samples lie from each other, marker by marker."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from cytovi_workflow.core import keys
from cytovi_workflow.core.neighbours import NeighbourIndex
from cytovi_workflow.report.cells import PlottedCells

PERCENTILES = (np.arange(100) + 0.5) / 100
FEWEST_CELLS = 100
NEIGHBOURS = 30

WORSE_BY_FACTOR, WORSE_BY_SD = 1.25, 0.02
ALIGNED_BY_FACTOR = 0.75
SPREAD_FACTOR = 1.5
FEWEST_SAMPLES = 5
# An outlier is this many times as far as the median sample, and at least this many s.d. away.
OUTLYING_OVERALL = (2.5, 0.25)
OUTLYING_MARKER = (4, 0.75)


def percentiles(
    values: np.ndarray, groups: Iterable[np.ndarray], cells: PlottedCells
) -> np.ndarray:
    """Markers by groups by percentiles of the measured values; NaN where there are too few."""
    found = []
    for rows in groups:
        measured = cells.measured[rows].T
        counts = measured.sum(axis=1, keepdims=True)
        ordered = np.sort(np.where(measured, values[rows].T, np.nan))
        picked = np.take_along_axis(ordered, (PERCENTILES * counts).astype(int), axis=1)
        found.append(np.where(counts >= FEWEST_CELLS, picked, np.nan))
    return np.stack(found, axis=1)


def _distances(curves: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """Wasserstein distances, in the pooled s.d., so that shrinking a marker is no improvement."""
    return np.abs(curves - centre).mean(axis=1) / (curves.std() or 1)


def _cluster_gaps(
    values: np.ndarray, cells: PlottedCells, groups: Iterable[np.ndarray]
) -> np.ndarray:
    """Per marker, how far a cell's group lies from the others in the mean of its cluster."""
    clusters = cells.obs[keys.CLUSTER].to_numpy()
    table = pd.DataFrame(values).where(cells.measured)
    everyone, total = table.groupby(clusters).mean(), np.zeros(values.shape[1])
    for rows in groups:
        own = table.iloc[rows].groupby(clusters[rows])
        total += ((own.mean() - everyone).abs() * own.count()).sum().to_numpy()
    return total / cells.measured.sum(axis=0).clip(1)


def marker_distances(cells: PlottedCells, groups: Mapping[str, np.ndarray]) -> pd.DataFrame:
    """Per marker that two groups measured: the groups' distance from their average, and a flag."""
    before, after = (percentiles(x, groups.values(), cells) for x in (cells.before, cells.after))
    # Where batches differ in cell types, a shift that hid the difference can leave the histograms
    # further apart once it is removed.
    gaps = [_cluster_gaps(x, cells, groups.values()) for x in (cells.before, cells.after)]
    aligned, rows = gaps[1] < ALIGNED_BY_FACTOR * gaps[0], []
    for marker, old, new, is_aligned in zip(cells.markers, before, after, aligned, strict=True):
        if (has := ~np.isnan(old[:, 0])).sum() < 2:
            continue
        was, now = (_distances(c[has], c[has].mean(axis=0)) for c in (old, new))
        # Two groups are equally far from their average.
        furthest = np.array(list(groups))[has][now.argmax()] if has.sum() > 2 else ""
        was, now = was.mean(), now.mean()
        spreads = [c[has].std(axis=1).mean() for c in (old, new)]
        spread = spreads[1] / spreads[0] if spreads[0] else np.nan
        flags = {
            "worse": now > max(was * WORSE_BY_FACTOR, was + WORSE_BY_SD) and not is_aligned,
            "spread changed": spread > SPREAD_FACTOR or spread < 1 / SPREAD_FACTOR,
        }
        flag = ", ".join(name for name in flags if flags[name])
        rows.append((marker, was, now, spread, furthest, flag))
    return pd.DataFrame(
        rows, columns=["marker", "before", "after", "spread_kept", "furthest", "flag"]
    )


def sample_distances(cells: PlottedCells, samples: Mapping[str, np.ndarray]) -> pd.DataFrame:
    """Samples by markers: each sample's distance from the median sample, after correction."""
    table = np.full((len(samples), len(cells.markers)), np.nan)
    for marker, curves in enumerate(percentiles(cells.after, samples.values(), cells)):
        if (has := ~np.isnan(curves[:, 0])).sum() >= FEWEST_SAMPLES:
            table[has, marker] = _distances(curves[has], np.median(curves[has], axis=0))
    found = pd.DataFrame(table, pd.Index(samples, name="sample"), cells.markers)
    return found.dropna(how="all").dropna(how="all", axis=1)


def outliers(distances: pd.DataFrame) -> tuple[pd.Series, pd.DataFrame]:
    """Which samples stand out over all markers, and which do in single markers."""
    overall = distances.mean(axis=1)
    return (
        overall > max(OUTLYING_OVERALL[0] * overall.median(), OUTLYING_OVERALL[1]),
        distances > (OUTLYING_MARKER[0] * distances.median()).clip(lower=OUTLYING_MARKER[1]),
    )


def mixing(points: np.ndarray, codes: np.ndarray, seed: int) -> float:
    """The share of neighbours from another group, over that share if groups made no difference."""
    neighbours = NeighbourIndex(points, seed).search_own(NEIGHBOURS)[1]
    by_chance = 1 - np.square(np.bincount(codes) / len(codes)).sum()
    return float((codes[neighbours] != codes[:, None]).mean() / by_chance)
