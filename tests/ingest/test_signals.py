"""The fast summaries that cleaning uses, against NumPy's own."""

import numpy as np
import pytest

from cytovi_workflow.ingest.cleaning import signals


@pytest.mark.parametrize("shape", [(1,), (2,), (101,), (1, 3), (64, 3), (501, 3)])
def test_quantiles_and_medians_equal_numpy_s(shape):
    values = np.random.default_rng(0).normal(size=shape).round(1).astype(np.float32)
    if len(shape) == 2:
        values[0, 1] = np.nan
    given = values.copy()
    for share in (0.3, 0.99, [0.0, 0.001, 0.5, 1.0]):
        expected = np.quantile(values, share, axis=0)
        np.testing.assert_allclose(signals.quantile(values, share), expected, atol=1e-6)
    np.testing.assert_array_equal(signals.median(values), np.median(values, axis=0))
    np.testing.assert_array_equal(values, given)


def test_ranks_equal_scipy_s():
    from scipy.stats import rankdata

    values = np.random.default_rng(0).poisson(3, (200, 3)).astype(np.float32)
    np.testing.assert_allclose(signals.ranks(values), (rankdata(values, axis=0) - 0.5) / 200)


def test_a_density_equals_a_smoothed_histogram():
    from scipy.ndimage import gaussian_filter1d

    signal, grid = np.random.default_rng(0).normal(0, 2, 5000), np.linspace(-3, 3, 61)
    counts = np.histogram(signal, 61, (-3.05, 3.05))[0].astype(float)
    found = signals.density(signals.cells_of(signal, grid), len(grid), 2.5)
    np.testing.assert_allclose(found, gaussian_filter1d(counts, 2.5, mode="constant"))
