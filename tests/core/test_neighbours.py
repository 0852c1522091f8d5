import numpy as np
import pytest
from scipy.spatial import KDTree
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score, silhouette_score

from cytovi_workflow.config.populations import Clustering
from cytovi_workflow.core.neighbours import NeighbourIndex, vote
from cytovi_workflow.populations.clustering import leiden, umap
from cytovi_workflow.populations.landmarks import Landmarks


@pytest.mark.parametrize(("count", "recall"), [(500, 0.999), (20_000, 0.95)])
def test_neighbours_agree_with_an_exact_search(count, recall):
    points, _ = make_blobs(count + 200, 10, centers=12, random_state=0)
    distances, found = NeighbourIndex(points[200:]).search(points[:200], 15)
    exact = KDTree(points[200:]).query(points[:200], 15)[1]
    assert np.mean([np.isin(*pair).mean() for pair in zip(found, exact, strict=True)]) > recall
    apart = np.linalg.norm(points[200:][found] - points[:200, None], axis=2)
    np.testing.assert_allclose(distances, apart, atol=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_own_neighbours_leave_the_point_out_among_ties_and_far_from_the_origin(seed):
    points = 1000 + np.random.default_rng(seed).normal(size=(3000, 3))
    points[:1500] = points[0]
    points[-1] = 5000
    distances, found = NeighbourIndex(points, seed).search_own(10)
    assert not (found == np.arange(3000)[:, None]).any()
    exact = KDTree(points).query(points, 11)[0][:, 1:]
    assert np.isclose(distances, exact, rtol=1e-3, atol=5e-3).mean() > 0.95


def test_the_vote_is_the_mode_and_ties_go_to_the_nearest():
    rng = np.random.default_rng(0)
    codes, indices = rng.integers(4, size=50), rng.integers(50, size=(300, 6))
    for row, winner, share in zip(codes[indices].tolist(), *vote(codes, indices), strict=True):
        assert winner == max(row, key=row.count)
        assert share == pytest.approx(row.count(winner) / 6)


def test_clusters_and_umap_extend_to_new_events():
    points, truth = make_blobs([1200, 600, 300, 60], 8, random_state=0)
    known, new = points[::2], points[1::2]
    clusters, positions = leiden(known, Clustering(resolution=0.2), 0), umap(known, 0)
    placed, placed_at, _ = Landmarks(known, clusters, positions, 0).place(new)
    assert adjusted_rand_score(placed, truth[1::2]) == 1
    assert (np.diff(np.bincount(clusters)) <= 0).all()
    assert silhouette_score(placed_at, truth[1::2]) > 0.6
    np.testing.assert_array_equal(positions, umap(known, 0))


@pytest.mark.parametrize("count", [300, 20_000])
def test_one_near_point_is_mostly_the_nearest_and_never_far(count):
    points = make_blobs(count + 1000, 10, centers=12, random_state=0)[0].astype(np.float32) + 500
    known, queries = points[1000:], points[:1000]
    found = np.linalg.norm(known[NeighbourIndex(known).nearest(queries)] - queries, axis=1)
    least = KDTree(known).query(queries)[0]
    assert np.isclose(found, least, rtol=1e-3).mean() > 0.8
    assert np.mean(found / least) < 1.02
