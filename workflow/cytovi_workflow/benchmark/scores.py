"""The scIB metrics of one embedding, as scib-metrics' default `Benchmarker` defines them.

`score` computes them with NumPy, because scib-metrics compiles for over a minute in a new
environment. `score_with_scib_metrics` runs the library itself, and the tests compare the two.
"""

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.sparse.csgraph import connected_components
from sklearn.cluster import KMeans
from sklearn.metrics import (
    adjusted_rand_score,
    normalized_mutual_info_score,
    pairwise_distances_chunked,
)

from cytovi_workflow.benchmark.combat import indicators
from cytovi_workflow.benchmark.graph import Neighbours, exact_neighbours
from cytovi_workflow.benchmark.inputs import codes
from cytovi_workflow.benchmark.mixing import (
    kbet,
    kbet_per_label,
    lisi,
    pcr_comparison,
    scaled_ilisi,
)

# Our column names, and scib-metrics'.
BIO = {
    "isolated_labels": "Isolated labels",
    "kmeans_nmi": "KMeans NMI",
    "kmeans_ari": "KMeans ARI",
    "silhouette_label": "Silhouette label",
    "clisi": "cLISI",
}
BATCH = {
    "bras": "BRAS",
    "ilisi": "iLISI",
    "kbet": "KBET",
    "graph_connectivity": "Graph connectivity",
    "pcr_comparison": "PCR comparison",
}
KMEANS_STARTS = 10


def _silhouettes(
    points: np.ndarray, groups: np.ndarray, metric: str, *, against_all: bool = False
) -> np.ndarray:
    """Each cell's silhouette against the nearest other group, or against all other cells."""
    members = indicators(groups)
    chunks = pairwise_distances_chunked(
        points, reduce_func=lambda block, _: block @ members, metric=metric, working_memory=4
    )
    sums, own, sizes = np.vstack(list(chunks)), members.astype(bool), members.sum(axis=0)
    own_size = members @ sizes
    with np.errstate(invalid="ignore", divide="ignore"):
        within = sums[own] / (own_size - 1)
        if against_all:
            between = (sums.sum(axis=1) - sums[own]) / (len(points) - own_size)
        else:
            between = np.where(own, np.inf, sums / sizes).min(axis=1)
        return np.nan_to_num((between - within) / np.maximum(within, between))


def _bras(points: np.ndarray, batch: np.ndarray, labels: np.ndarray) -> float:
    scores = [
        1 - np.abs(_silhouettes(points[rows], batch[rows], "cosine", against_all=True)).mean()
        for rows in (labels == label for label in np.unique(labels))
        if 1 < len(np.unique(batch[rows])) < rows.sum()
    ]
    return float(np.mean(scores)) if scores else np.nan


def _connectivity(neighbours: Neighbours, labels: np.ndarray) -> float:
    graph, shares = neighbours.matrix(np.ones_like(neighbours.distances)), []
    for rows in (np.flatnonzero(labels == label) for label in np.unique(labels)):
        part = connected_components(graph[rows][:, rows], connection="strong")[1]
        shares.append(np.bincount(part).max() / len(rows))
    return float(np.mean(shares))


def _kmeans_agreement(points: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    """The mean over several starts: scib-metrics' one start moves a total by up to 0.03."""
    found = [
        KMeans(labels.max() + 1, n_init=1, random_state=start).fit_predict(points)
        for start in range(KMEANS_STARTS)
    ]
    return {
        "kmeans_nmi": float(np.mean([normalized_mutual_info_score(labels, f) for f in found])),
        "kmeans_ari": float(np.mean([adjusted_rand_score(labels, f) for f in found])),
    }


def _with_totals(metrics: dict[str, float]) -> dict[str, float]:
    bio, batch = (float(pd.Series(metrics)[list(names)].mean()) for names in (BIO, BATCH))
    totals = {"total": 0.6 * bio + 0.4 * batch, "bio_conservation": bio, "batch_correction": batch}
    return totals | {name: metrics[name] for name in BIO | BATCH}


def score(
    embedding: np.ndarray,
    uncorrected: np.ndarray,
    batch: np.ndarray,
    labels: np.ndarray | None = None,
) -> dict[str, float]:
    """Raw metrics; higher is better. Every cell has a label, or `labels` is None.

    Without labels, only the three metrics that need none, and no total.
    """
    embedding, batch = np.asarray(embedding, dtype=float), codes(batch)
    neighbours = exact_neighbours(embedding, 90)
    metrics = {"pcr_comparison": pcr_comparison(uncorrected, embedding, batch)}
    if labels is None:
        ilisi = scaled_ilisi(lisi(neighbours, batch)[0], batch)
        return {"ilisi": ilisi, "kbet_all_cells": kbet(neighbours.first(50), batch)} | metrics

    labels = codes(labels)
    batches_around, labels_around = lisi(neighbours, batch, labels)
    silhouette = pd.Series((_silhouettes(embedding, labels, "euclidean") + 1) / 2)
    batches_of_label = pd.Series(batch).groupby(labels).nunique()
    isolated = batches_of_label == batches_of_label.min()
    metrics |= _kmeans_agreement(embedding, labels) | {
        "isolated_labels": silhouette.groupby(labels).mean()[isolated].mean(),
        "silhouette_label": silhouette.mean(),
        "clisi": 1 - scaled_ilisi(labels_around, labels),
        "bras": _bras(embedding, batch, labels),
        "ilisi": scaled_ilisi(batches_around, batch),
        "kbet": kbet_per_label(neighbours.first(50), batch, labels),
        "graph_connectivity": _connectivity(neighbours.first(15), labels),
    }
    return _with_totals(metrics)


def score_with_scib_metrics(
    embedding: np.ndarray, uncorrected: np.ndarray, batch: np.ndarray, labels: np.ndarray
) -> dict[str, float]:
    """The same metrics from scib-metrics' `Benchmarker`, given exact neighbours."""
    from scib_metrics.benchmark import Benchmarker
    from scib_metrics.nearest_neighbors import NeighborsResults

    def neighbours(points: np.ndarray, count: int) -> NeighborsResults:
        distances, indices = exact_neighbours(points, count)
        return NeighborsResults(indices=indices, distances=distances)

    obs = pd.DataFrame({"batch": codes(batch), "label": codes(labels)}).rename(index=str)
    obsm = {"scored": np.float32(embedding), "before": np.float32(uncorrected)}
    benchmarker = Benchmarker(
        AnnData(obs=obs, obsm=obsm),
        "batch",
        "label",
        ["scored"],
        pre_integrated_embedding_obsm_key="before",
        progress_bar=False,
    )
    benchmarker.prepare(neighbours)
    benchmarker.benchmark()
    results = benchmarker.get_results(min_max_scale=False).loc["scored"]
    return _with_totals({name: float(results[theirs]) for name, theirs in (BIO | BATCH).items()})
