"""Cox regression of survival on one value per donor, with coxdev's partial likelihood."""

import numpy as np
from coxdev import CoxDeviance
from scipy import stats

from cytovi_workflow.analyses.differential.layout import independent
from cytovi_workflow.analyses.differential.units import MIN_EVENTS, Survival

COLUMNS = ["effect", "ci_low", "ci_high", "p", "sd", "p_proportional"]
RIDGE = 1e-9
"""Keeps the information invertible where a covariate's effect is infinite."""
Z_95 = stats.norm.ppf(0.975)


def _slopes(
    likelihood: CoxDeviance, columns: np.ndarray, risk: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The score and the information."""
    score = -likelihood(risk).gradient @ columns / 2
    return score, columns.T @ (likelihood.information(risk) @ columns)


def _maximise(likelihood: CoxDeviance, columns: np.ndarray) -> np.ndarray:
    """Newton's method, in steps short enough for a likelihood without a maximum."""
    found = np.zeros(columns.shape[1])
    for _ in range(30):
        score, information = _slopes(likelihood, columns, columns @ found)
        step = np.linalg.solve(information + RIDGE * np.eye(len(found)), score)
        found += step / max(1, np.abs(step).max())
        if np.abs(step).max() < 1e-5:
            break
    return found


def cox(outcome: Survival, usable: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Per column of `values`, the `COLUMNS` of its log hazard ratio per standard deviation.

    `p_proportional` is the score test of another hazard ratio after the median time of an event.
    """
    found = np.full((values.shape[1], len(COLUMNS)), np.nan)
    time, event, stratum, covariates = (part[usable] for part in outcome)
    if event.sum() < MIN_EVENTS + covariates.shape[1]:
        return found
    covariates = independent(covariates)
    whole = CoxDeviance(time, event, stratum)
    late = CoxDeviance(time, event * (time > np.median(time[event > 0])), stratum)
    for row, value in zip(found, values[usable].T, strict=True):
        if (sd := value.std(ddof=1)) < 1e-9:
            continue
        columns = np.column_stack([(value - value.mean()) / sd, covariates])
        fitted = _maximise(whole, columns)
        risk = columns @ fitted
        covariance = np.linalg.inv(_slopes(whole, columns, risk)[1] + RIDGE * np.eye(len(fitted)))
        effect, error = fitted[0], np.sqrt(covariance[0, 0])
        score, after = (part[0] for part in _slopes(late, columns, risk))
        variance = after[0] - after @ covariance @ after
        drift = abs(score) / np.sqrt(variance) if variance > 1e-9 else np.nan
        row[:] = (
            effect,
            effect - Z_95 * error,
            effect + Z_95 * error,
            abs(effect) / error,
            sd,
            drift,
        )
    found[:, [3, 5]] = 2 * stats.norm.sf(found[:, [3, 5]])
    return found
