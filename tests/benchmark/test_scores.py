import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy.spatial import KDTree
from scipy.stats import wasserstein_distance

from cytovi_workflow.benchmark.distributions import earth_movers, marker_measures
from cytovi_workflow.benchmark.leak import leak, removal_scores
from cytovi_workflow.benchmark.scores import score


def blobs(shift, cells=600, seed=0):
    """Three types in three batches. The last type is missing from the last batch."""
    random = np.random.default_rng(seed)
    labels, batch = np.arange(cells) % 3, random.integers(3, size=cells)
    batch[labels == 2] %= 2
    points = random.normal(size=(cells, 6)) + 6 * np.eye(6)[labels] + shift * np.eye(6)[3 + batch]
    return points, batch, labels


def test_scores_are_those_of_the_librarys_benchmarker(monkeypatch):
    from scib_metrics import nearest_neighbors
    from scib_metrics.benchmark import Benchmarker

    def exact(points, n_neighbors):
        return nearest_neighbors.NeighborsResults(*KDTree(points).query(points, n_neighbors)[::-1])

    (before, batch, labels), after = blobs(3), blobs(0.7)[0]
    ours = score(after, before, batch, labels)
    assert all(0.1 < ours[name] < 0.95 for name in ("kbet", "ilisi", "bras", "pcr_comparison"))

    obs = pd.DataFrame({"batch": batch, "label": labels}).rename(index=str)
    cells = AnnData(obs=obs, obsm={"after": after, "before": before})
    theirs = Benchmarker(
        cells, "batch", "label", ["after"], pre_integrated_embedding_obsm_key="before"
    )
    monkeypatch.setattr(nearest_neighbors, "pynndescent", exact)
    theirs.prepare(exact)
    theirs.benchmark()
    expected = theirs.get_results().loc["after"].rename(lambda n: n.lower().replace(" ", "_"))
    assert ours == pytest.approx(expected.to_dict(), abs=0.002)


def test_without_labels_mixing_runs_from_none_to_full():
    random = np.random.default_rng(0)
    mixed, batch = random.normal(size=(1000, 5)), np.arange(1000) % 2
    apart = mixed + 20 * batch[:, None]
    assert score(apart, apart, batch) == pytest.approx(
        {"ilisi": 0, "kbet_all_cells": 0, "pcr_comparison": 0}, abs=1e-5
    )
    assert min(score(mixed, apart, batch).values()) > 0.88


def test_scores_ignore_the_embeddings_scale_and_rotation():
    points, batch, labels = blobs(1)
    rotation = np.linalg.qr(np.random.default_rng(1).normal(size=(6, 6)))[0]
    moved = score(1000 * points @ rotation, points, batch, labels)
    assert moved == pytest.approx(score(points, points, batch, labels), abs=0.003)


def test_identical_cells_give_finite_scores():
    points, batch, labels = blobs(1)
    points[:300] = points[0]
    assert np.isfinite(list(score(points, points, batch, labels).values())).all()


def test_earth_movers_distance_is_scipys_averaged_over_pairs():
    random = np.random.default_rng(0)
    groups = [random.gamma(shape, size=(2000 + 300 * shape, 2)) for shape in (1, 4, 2)]
    pairs = [(0, 1), (0, 2), (1, 2)]
    expected = [
        np.mean([wasserstein_distance(groups[a][:, m], groups[b][:, m]) for a, b in pairs])
        for m in range(2)
    ]
    assert earth_movers(groups) == pytest.approx(expected, rel=0.01)


def test_shrinking_shows_in_the_spread_and_does_not_lower_the_distance():
    batch = np.arange(20_000) % 2
    values = np.random.default_rng(0).normal(size=(20_000, 1)) + 2 * batch[:, None]
    measures = marker_measures(values, values / 4, batch).iloc[0]
    assert measures.to_dict() == pytest.approx({"emd": 2, "spread_ratio": 0.25}, rel=0.03)


def test_leak_is_zero_for_a_type_kept_apart_and_near_one_when_merged():
    points, batch, labels = blobs(0, cells=1500)
    in_type, in_batch = labels == 2, batch == 2
    assert leak(points, in_type, in_batch) < 0.01
    merged = np.random.default_rng(1).normal(size=points.shape)
    scores = removal_scores(merged, points, batch, in_type, in_batch)
    assert scores["leak"] == pytest.approx(1, abs=0.1)
    assert scores["score"] < -4
