"""How well groups of cells mix: LISI, kBET and principal component regression."""

import numpy as np
import pandas as pd
from scipy import sparse, special
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import eigsh

from cytovi_workflow.benchmark.graph import (
    Neighbours,
    calibrated_kernel,
    connectivities,
    exact_neighbours,
)
from cytovi_workflow.benchmark.inputs import codes

DIFFUSION_COMPONENTS = 100


def _tally(neighbour_groups: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Per cell, the number or weight of its neighbours in each group."""
    cells, groups = len(neighbour_groups), neighbour_groups.max() + 1
    slots = (np.arange(cells)[:, None] * groups + neighbour_groups).ravel()
    flat = None if weights is None else weights.ravel()
    return np.bincount(slots, flat, cells * groups).reshape(cells, groups)


def lisi(neighbours: Neighbours, *groupings: np.ndarray) -> list[np.ndarray]:
    """Per grouping, the effective number of groups around each cell (Korsunsky et al. 2019)."""

    def entropy(kernel: np.ndarray) -> np.ndarray:
        total = kernel.sum(axis=1)
        return np.log(total) - (kernel * np.log(kernel)).sum(axis=1) / total

    distances = neighbours.distances[:, 1:]
    perplexity = neighbours.indices.shape[1] // 3
    weights = calibrated_kernel(distances - distances[:, :1], entropy, np.log(perplexity))
    weights /= weights.sum(axis=1, keepdims=True)
    shares = (_tally(groups[neighbours.indices[:, 1:]], weights) for groups in groupings)
    return [1 / (share**2).sum(axis=1) for share in shares]


def scaled_ilisi(per_cell: np.ndarray, batch: np.ndarray) -> float:
    return float((np.median(per_cell) - 1) / (len(np.unique(batch)) - 1))


def kbet(neighbours: Neighbours, batch: np.ndarray) -> float:
    """The share of neighbourhoods whose batches pass a chi-squared test (Buettner et al. 2019)."""
    batch = codes(batch)
    if batch.max() == 0:
        return 0.0
    expected = np.bincount(batch) / len(batch) * neighbours.indices.shape[1]
    statistic = ((_tally(batch[neighbours.indices]) - expected) ** 2 / expected).sum(axis=1)
    return float(np.mean(special.chdtrc(batch.max(), statistic) >= 0.05))


def _diffusion_map(graph: sparse.csr_array, components: int) -> np.ndarray:
    for power in (-1, -0.5):
        scale = sparse.diags_array(graph.sum(axis=0) ** power)
        graph = scale @ graph @ scale
    start = np.random.default_rng(0).random(graph.shape[0])
    values, vectors = eigsh(graph.astype(np.float32), components, v0=start, tol=1e-4)
    # An eigenvalue of 1, of which each connected part has one, would get an infinite weight.
    return vectors * values / np.where(values > 1 - 1e-5, 1, 1 - values)


def kbet_per_label(neighbours: Neighbours, batch: np.ndarray, labels: np.ndarray) -> float:
    """scIB's kBET: within each label, on neighbours by diffusion distance (Luecken et al. 2022)."""
    graph, components, scores = connectivities(neighbours), DIFFUSION_COMPONENTS, []
    for label in np.unique(labels):
        rows = np.flatnonzero(labels == label)
        batches = len(np.unique(batch[rows]))
        if len(rows) < 10 or batches == 1:
            continue
        count = int(np.clip(len(rows) / batches // 4, 10, 70))
        parts, part = connected_components(graph[rows][:, rows], connection="strong")
        kept = rows if parts == 1 else rows[np.bincount(part)[part] >= 3 * count]
        if len(kept) < 0.75 * len(rows):
            scores.append(0.0)
            continue
        # As in scib-metrics, a small label lowers the number for the labels after it too.
        components = min(components, len(kept) - 1)
        diffused = _diffusion_map(graph[kept][:, kept], components)
        scores.append(kbet(exact_neighbours(diffused, count + 1), batch[kept]))
    return float(np.mean(scores)) if scores else np.nan


def pcr_comparison(before: np.ndarray, after: np.ndarray, batch: np.ndarray) -> float:
    """How much of the share of variance that batch explains is gone."""

    def explained(points: np.ndarray) -> float:
        means = pd.DataFrame(points).groupby(batch).transform("mean").to_numpy()
        return float(means.var(axis=0).sum() / points.var(axis=0).sum())

    return max(0.0, 1 - explained(after) / max(explained(before), 1e-30))
