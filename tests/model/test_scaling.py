import numpy as np
import pytest
from scipy import stats

from cytovi_workflow.model.scaling import Scaler, scale, unscale

ORACLES = {
    "minmax": lambda x: (x - x.min(0)) / np.ptp(x, axis=0),
    "zscore": stats.zscore,
    "quantile": lambda x: (
        (x - np.quantile(x, 0.001, 0)) / np.ptp(np.quantile(x, [0.001, 0.999], 0), 0)
    ),
    "rank": lambda x: stats.rankdata(x, axis=0) / len(x),
}


def one_group(values, method):
    return Scaler.fit(values, np.zeros(len(values), int), np.zeros(1, int), method).knots[0]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("method", ORACLES)
def test_each_method_matches_its_definition_and_inverts(method, seed):
    values = np.random.default_rng(seed).normal(size=(3000, 3)).clip(-0.5).astype(np.float32)
    knots = one_group(values, method)
    # Ranks are interpolated between knots, which blurs the few values just above a large tie.
    error = np.abs(scale(values, knots) - ORACLES[method](values.astype(float)))
    assert np.quantile(error, 0.995) < 0.006 if method == "rank" else error.max() < 1e-5
    np.testing.assert_allclose(unscale(scale(values, knots), knots), values, atol=1e-4)


@pytest.mark.parametrize("method", ORACLES)
def test_constant_and_almost_constant_markers_stay_finite(method):
    values = np.zeros((5000, 2), np.float32)
    values[0, 1] = 3
    scaled = scale(values, one_group(values, method))
    assert np.isfinite(scaled).all()
    assert scaled[0, 1] > scaled[1, 1]


def test_pools_are_scaled_apart_and_gaps_stay_gaps():
    values = np.array([[0, 1], [2, 3], [10, np.nan], [30, np.nan]], np.float32)
    groups = np.array([0, 0, 1, 1])
    scaler = Scaler.fit(values, groups, np.array([0, 1]), "minmax")
    np.testing.assert_array_equal(
        scaler.scale(values, groups), [[0, 0], [1, 1], [0, np.nan], [1, np.nan]]
    )
    np.testing.assert_array_equal(scaler.common, [[5, 16], [1, 3]])
