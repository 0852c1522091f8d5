"""The scIB metrics of one embedding, by scib-metrics, which takes seconds to import."""

import os
import platform
from typing import TYPE_CHECKING
from unittest.mock import patch

import numpy as np
import pandas as pd

from cytovi_workflow.benchmark.inputs import codes
from cytovi_workflow.core.neighbours import NeighbourIndex

if TYPE_CHECKING:
    from scib_metrics.nearest_neighbors import NeighborsResults

# The neighbourhoods and the weights of scib-metrics' `Benchmarker`.
LISI_NEIGHBOURS, KBET_NEIGHBOURS, GRAPH_NEIGHBOURS = 90, 50, 15
BIO_WEIGHT = 0.6


def share_compiled_code() -> None:
    """Have JAX keep what it compiles for later jobs. Call this before it is imported.

    Compiling takes ten times as long as scoring, and depends only on the labels' sizes. So the job
    that scores the peers while the model trains spares the one that the report waits for.
    """
    # Compiled code may not run on another node's processor.
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", f".snakemake/jax/{platform.node()}")
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")


def neighbours(points: np.ndarray, n_neighbors: int) -> "NeighborsResults":
    """Each cell's nearest cells, itself first. Exact, which on so few cells is also quickest."""
    from scib_metrics.nearest_neighbors import NeighborsResults

    distances, indices = NeighbourIndex(points, exact=True).search_own(int(n_neighbors) - 1)
    return NeighborsResults(
        np.c_[np.arange(len(points)), indices], np.pad(distances, [(0, 0), (1, 0)])
    )


def ilisi(points: np.ndarray, batch: np.ndarray) -> float:
    from scib_metrics import ilisi_knn

    return float(ilisi_knn(neighbours(points, LISI_NEIGHBOURS), batch))


def score(
    embedding: np.ndarray,
    uncorrected: np.ndarray,
    batch: np.ndarray,
    labels: np.ndarray | None = None,
) -> dict[str, float]:
    """The default `Benchmarker`'s raw metrics; higher is better.

    Every cell has a label, or `labels` is None. That gives the three that need none, and no total.
    """
    import scib_metrics as scib

    points, before = (np.array(part, dtype=np.float32) for part in (embedding, uncorrected))
    batch, around = codes(batch), neighbours(points, LISI_NEIGHBOURS)
    nearer = around.subset_neighbors(KBET_NEIGHBOURS)
    mixing = {
        "ilisi": scib.ilisi_knn(around, batch),
        "pcr_comparison": scib.pcr_comparison(before, points, batch, categorical=True),
    }
    if labels is None:
        mixing["kbet_all_cells"] = scib.kbet(nearer, batch)[0]
        return pd.Series(mixing, dtype=float).to_dict()

    labels = codes(labels)
    kmeans = scib.nmi_ari_cluster_labels_kmeans(points, labels)
    bio = {
        "isolated_labels": scib.isolated_labels(points, labels, batch),
        "kmeans_nmi": kmeans["nmi"],
        "kmeans_ari": kmeans["ari"],
        "silhouette_label": scib.silhouette_label(points, labels),
        "clisi": scib.clisi_knn(around, labels),
    }
    mixing["bras"] = scib.bras(points, labels, batch)
    # kBET searches again by itself, with a library that compiles for a minute when it is new.
    with patch.object(scib.nearest_neighbors, "pynndescent", neighbours):
        mixing["kbet"] = scib.kbet_per_label(nearer, batch, labels)
    nearest = around.subset_neighbors(GRAPH_NEIGHBOURS)
    mixing["graph_connectivity"] = scib.graph_connectivity(nearest, labels)
    kept, mixed = (pd.Series(part, dtype=float).mean() for part in (bio, mixing))
    total = BIO_WEIGHT * kept + (1 - BIO_WEIGHT) * mixed
    totals = {"total": total, "bio_conservation": kept, "batch_correction": mixed}
    return pd.Series(totals | bio | mixing, dtype=float).to_dict()
