"""Regression on donors whose values carry both donor-to-donor and sampling variance.

Variances are estimated without the tested columns, so the weights never see the groups. That is
what keeps the tests calibrated in small cohorts.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import optimize, special, stats
from statsmodels.regression.linear_model import WLS

from cytovi_workflow.analyses.differential.design import basis

MAX_PRIOR_DF = 4.0
"""Limits the pull towards the common variance, which understates that of erratic clusters."""
PRIOR_COUNT = 0.25
TINY = 1e-8


class Fit(NamedTuple):
    """One weighted least-squares fit. Variances are those of a donor of average weight."""

    effect: float
    unscaled: float
    """The effect's variance over the residual variance."""
    explained: float
    """The mean square of the tested columns."""
    tested: int
    variance: float
    df: float
    floor: float
    """The variance that sampling cells alone would give."""
    sandwich: float
    """The residual variance among the donors that decide the effect (HC2)."""


def donor_variance(
    values: np.ndarray, sampling: np.ndarray, nuisance: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Per column of `values`, a moment estimate of the variance between donors; and residuals."""
    root = np.sqrt(weights)[:, None]
    span = basis(root * nuisance)
    residuals = root * values - span @ (span.T @ (root * values))
    share = weights * (1 - np.square(span).sum(axis=1))
    excess = np.square(residuals).sum(axis=0) - share @ sampling
    return np.maximum(excess / share.sum(), 0), residuals / root


def fit_counts(counts: np.ndarray, totals: np.ndarray, tested: np.ndarray, span: np.ndarray) -> Fit:
    """A binomial model with a normal donor effect, fitted by penalised quasi-likelihood."""
    # In proportion to depth, so that it favours no group.
    prior = PRIOR_COUNT * totals / totals.mean()
    counts, totals = counts + prior, totals + 2 * prior
    pooled = counts.sum() / totals.sum()
    strength = 0.5 / min(pooled, 1 - pooled)
    fitted, between = special.logit((counts + strength * pooled) / (totals + strength)), 0.3
    for _ in range(15):
        share = special.expit(fitted)
        sampling = 1 / (totals * share * (1 - share))
        working = fitted + (counts - totals * share) * sampling
        weights = 1 / (between + sampling)
        estimate, residuals = donor_variance(working[:, None], sampling[:, None], span, weights)
        step = working - sampling * weights * residuals[:, 0] - fitted
        fitted = np.clip(fitted + np.clip(step, -2, 2), -25, 25)
        between = (between + estimate[0]) / 2
        if np.abs(step).max() < 0.003 and abs(estimate[0] - between) <= 0.02 * (
            between + sampling.min()
        ):
            break
    found = fit(working, sampling, between, tested, span)
    # Donors in whom next to no cells are expected fit perfectly, and say nothing of the variance.
    idle = np.clip(1 + prior - 1 / sampling, 0, 1)
    df = max(found.df - idle @ (1 - np.square(span).sum(axis=1)), 1)
    return found._replace(variance=found.variance * found.df / df, df=df)


def fit(
    values: np.ndarray, sampling: np.ndarray, between: float, tested: np.ndarray, span: np.ndarray
) -> Fit:
    """`span` is a basis of the nuisance columns."""
    weights = 1 / (between + sampling + TINY)
    weights /= weights.mean()
    model = WLS(values, np.column_stack([tested, span]), weights, hasconst=False).fit()
    count = tested.shape[1]
    effects, unscaled = model.params[:count], model.normalized_cov_params[:count, :count]
    influence = model.model.pinv_wexog
    leverage = np.einsum("ij,ji->i", model.model.wexog, influence)
    decides = np.square(influence[:count]).sum(axis=0)
    return Fit(
        effect=effects[0],
        unscaled=unscaled[0, 0],
        explained=effects @ np.linalg.solve(unscaled, effects) / count,
        tested=count,
        variance=model.scale,
        df=model.df_resid,
        floor=float(np.mean(weights * sampling)),
        sandwich=np.average(model.wresid**2 / np.maximum(1 - leverage, TINY), weights=decides),
    )


def variance_prior(variances: np.ndarray, df: np.ndarray) -> tuple[float, float]:
    """The location and degrees of freedom of limma's prior, from the moments of log variances."""
    if len(variances) < 3:
        return 0.0, 0.0
    logs = np.log(variances) - special.digamma(df / 2) + np.log(df / 2)
    excess = logs.var(ddof=1) - special.polygamma(1, df / 2).mean()
    if excess <= special.polygamma(1, 1e6):
        return float(variances.mean()), np.inf
    half = optimize.brentq(lambda x: special.polygamma(1, x) - excess, 1e-6, 1e6)
    return float(np.exp(logs.mean() + special.digamma(half) - np.log(half))), 2 * half


def moderated(fits: Sequence[Fit], max_prior_df: float = MAX_PRIOR_DF) -> pd.DataFrame:
    """Effect, 95% interval and p of fits on one scale, their variances shrunk together."""
    columns = np.array(fits).reshape(-1, len(Fit._fields)).T
    effect, unscaled, explained, tested, variance, df, floor, sandwich = columns
    # Guards against a small group, or heavy donors, that vary more than the rest.
    inflation = np.maximum(1, sandwich / (variance + TINY))
    varying = variance > TINY
    prior, prior_df = variance_prior(variance[varying], df[varying])
    prior_df = min(prior_df, max_prior_df)
    shrunk = (df * variance + prior_df * prior) / (df + prior_df)
    variance = np.max([inflation * shrunk, sandwich, floor + TINY], axis=0)
    margin = stats.t.ppf(0.975, df + prior_df) * np.sqrt(variance * unscaled)
    return pd.DataFrame(
        {
            "effect": effect,
            "ci_low": effect - margin,
            "ci_high": effect + margin,
            "p": stats.f.sf(explained / variance, tested, df + prior_df),
        }
    )


def false_discovery_rate(p: pd.Series) -> pd.Series:
    """Benjamini and Hochberg's, over the tests that were made."""
    made = p.dropna().astype(float)
    return pd.Series(stats.false_discovery_control(made), made.index).reindex(p.index)
