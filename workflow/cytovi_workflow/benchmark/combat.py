"""Parametric ComBat (Johnson, Li and Rabinovic 2007), with the conventions of R's sva."""

import numpy as np
import pandas as pd

TOLERANCE = 1e-4
MAX_ROUNDS = 1000


def _batch_effect(standard: np.ndarray, mean_only: bool) -> tuple[np.ndarray, np.ndarray]:
    """One batch's shift and variance per marker, shrunk towards those of its other markers."""
    count, mean = len(standard), standard.mean(axis=0)
    prior_mean, prior_variance = mean.mean(), mean.var(ddof=1)
    if mean_only:
        return (prior_variance * mean + prior_mean) / (prior_variance + 1), np.ones_like(mean)
    observed = standard.var(axis=0, ddof=1)
    centre, spread = observed.mean(), max(observed.var(ddof=1), 1e-12)
    shape, scale = 2 + centre**2 / spread, centre + centre**3 / spread
    shift, variance = mean, observed
    for _ in range(MAX_ROUNDS):
        previous = variance
        weight = prior_variance * count
        shift = (weight * mean + variance * prior_mean) / (weight + variance)
        squares = (count - 1) * observed + count * (mean - shift) ** 2
        variance = (squares / 2 + scale) / (count / 2 + shape - 1)
        if np.allclose(variance, previous, rtol=TOLERANCE, atol=0):
            break
    return shift, variance


def combat(values: np.ndarray, batch: np.ndarray, protected: np.ndarray) -> np.ndarray:
    """`values` without batch effects. `protected` holds design columns whose effect stays."""
    design = pd.get_dummies(batch).to_numpy(float)
    members = design.T.astype(bool)
    # A marker that is constant within a batch has no variance to estimate, and is left alone.
    varies = np.ones(values.shape[1], dtype=bool)
    for rows in members:
        varies &= rows.sum() == 1 or np.ptp(values[rows], axis=0) > 0
    full = np.hstack([design, protected])
    if len(members) < 2 or varies.sum() < 2 or len(values) <= full.shape[1]:
        return values

    data = values[:, varies]
    effects = np.linalg.lstsq(full, data)[0]
    spread = np.sqrt(((data - full @ effects) ** 2).mean(axis=0))
    expected = design.mean(axis=0) @ effects[: len(members)] + protected @ effects[len(members) :]
    standard = (data - expected) / spread
    for rows in members:
        shift, variance = _batch_effect(standard[rows], mean_only=design.sum(axis=0).min() == 1)
        standard[rows] = (standard[rows] - shift) / np.sqrt(variance)
    corrected = values.copy()
    corrected[:, varies] = standard * spread + expected
    return corrected
