"""Moderated t and F tests on donors whose values carry donor-to-donor and sampling variance.

Weights are estimated without the tested columns, so they never see the groups. That is what keeps
the tests calibrated in small cohorts. Arrays are populations by units by features.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import optimize, special, stats

from cytovi_workflow.analyses.differential.layout import Layout, Projection

ESTIMATES = ["effect", "ci_low", "ci_high", "p"]
CAUTIOUS_PRIOR_DF = 3
PRIOR_COUNT = 0.25
TINY = 1e-10


class Fit(NamedTuple):
    """One entry per test. Variances are those of one donor, of those that decide the effect."""

    effect: np.ndarray
    unscaled: np.ndarray
    """The effect's variance over a donor's."""
    explained: np.ndarray
    """The mean square of the tested columns."""
    spread: np.ndarray
    """A donor's variance, as a matrix over the tested columns."""
    df: np.ndarray
    floor: np.ndarray
    """The variance that sampling cells alone would give."""
    ordinary: np.ndarray
    """The plain residual variance, which assumes that the weights are right."""
    ordinary_df: np.ndarray


def donor_variance(
    projection: Projection, values: np.ndarray, sampling: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A moment estimate of the variance between donors, and the weighted residuals."""
    residuals, share = projection.residuals(values), projection.root**2 * projection.freedom
    excess = (np.square(residuals) - share * sampling).sum(axis=1, keepdims=True)
    return np.maximum(excess / np.maximum(share.sum(axis=1, keepdims=True), TINY), 0), residuals


def log_odds(
    layout: Layout, counts: np.ndarray, totals: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Working log odds of a binomial model with a normal donor effect, by penalised
    quasi-likelihood; their sampling variances; and their weights.

    Unlike the log of a count, they are not biased by a sample's depth.
    """
    present = totals > 0
    # In proportion to depth, so that it favours no group.
    prior = PRIOR_COUNT * totals / totals.mean(axis=1, keepdims=True, where=present)
    counts, totals = counts + prior, np.where(present, totals + 2 * prior, 1)
    pooled = counts.sum(axis=1, keepdims=True) / (totals * present).sum(axis=1, keepdims=True)
    strength = 0.5 / np.minimum(pooled, 1 - pooled)
    fitted = special.logit((counts + strength * pooled) / (totals + strength))
    between = np.full_like(pooled, 0.3)
    for _ in range(15):
        share = special.expit(fitted)
        sampling = 1 / (totals * share * (1 - share))
        working = fitted + (counts - totals * share) * sampling
        weights = present / (between + sampling)
        projection = Projection(layout, weights[..., 0])
        estimate, residuals = donor_variance(projection, working, sampling)
        error = sampling * weights * residuals / np.maximum(projection.root, TINY)
        fitted = np.clip(fitted + present * np.clip(working - error - fitted, -2, 2), -25, 25)
        between = (between + estimate) / 2
    return working, sampling, weights[..., 0]


def _variance_ratio(layout: Layout, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The variance between donors over that within them: a population's median over features."""
    full = replace(layout, nuisance=np.column_stack([layout.tested, layout.nuisance]))
    squares = []
    for paired in (False, True):
        projection = Projection(replace(full, paired=paired), weights)
        df = projection.freedom.sum(axis=1)
        squares.append(np.square(projection.residuals(values)).sum(axis=1) / np.maximum(df, 1))
    ratio = np.median(squares[0] / (squares[1] + TINY), axis=1) - 1
    return np.where(df[:, 0] > 0.5, np.clip(ratio, 0, 1000), 1)


def fit(layout: Layout, values: np.ndarray, sampling: np.ndarray, weights: np.ndarray) -> Fit:
    """Generalised least squares, with a random effect for donors that repeat but are not paired."""
    repeats = not layout.paired and layout.sizes.max() > 1
    ratio = _variance_ratio(layout, values, weights) if repeats else None
    projection = Projection(layout, weights, ratio)
    contrast, sandwich = projection.contrast, projection.sandwich()
    count, adjusted = contrast.shape[2], projection.residuals(values)
    along = contrast.mT @ adjusted
    residuals = adjusted - contrast @ along
    scores = layout.block_sums(sandwich.weights[:, :, None] * residuals[..., None])
    influence = np.square(projection.root * projection.decorrelated(contrast)).mean(axis=2)
    size = np.maximum(influence.sum(axis=1), TINY)[:, None]
    tested = projection.residuals(layout.tested[:, :1])
    length = np.maximum(np.square(tested).sum(axis=1), TINY)
    effect = (tested * adjusted).sum(axis=1) / length
    freedom = np.maximum(projection.freedom.sum(axis=1) - count, 1)
    return Fit(
        effect=effect.ravel(),
        unscaled=np.broadcast_to(size / length, effect.shape).ravel(),
        explained=(np.square(along).mean(axis=1) / size).ravel(),
        spread=(np.einsum("pbfi,pbfj->pfij", scores, scores) / size[..., None, None]).reshape(
            -1, count, count
        ),
        df=np.repeat(sandwich.df, values.shape[2]),
        floor=((influence[..., None] * sampling).sum(axis=1) / size).ravel(),
        ordinary=(np.square(residuals).sum(axis=1) / freedom / size).ravel(),
        ordinary_df=np.repeat(freedom, values.shape[2]),
    )


def _trend(logs: np.ndarray, floor: np.ndarray) -> np.ndarray:
    """The log variance to expect: that of sampling, plus one variance between donors for all."""

    def excess(between: float) -> float:
        return float(np.mean(logs - np.log(between + floor)))

    lowest = TINY * np.exp(logs.mean())
    between = lowest
    if excess(lowest) > 0:
        between = optimize.brentq(excess, lowest, 2 * np.exp(logs.mean()), xtol=lowest)
    return np.log(between + floor) + excess(between)


def _scatter(
    variance: np.ndarray, df: np.ndarray, floor: np.ndarray, family: np.ndarray
) -> tuple[np.ndarray, float]:
    """The trend of log variances, and their variance about it beyond what chance gives."""
    logs, trend = np.log(variance * df / 2) - special.digamma(df / 2), np.zeros(len(df))
    families = np.unique(family)
    for members in (family == one for one in families):
        trend[members] = _trend(logs[members], floor[members])
    scatter = np.square(logs - trend).sum() / (len(df) - len(families))
    return trend, scatter - special.polygamma(1, df / 2).mean()


def variance_prior(fits: Fit, own: np.ndarray, family: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The location and degrees of freedom of limma's prior, with a trend for each family."""
    prior, prior_df = np.zeros((2, len(own)))
    used = (own > TINY) & (fits.df > 0)
    used &= np.bincount(family, used)[family] >= 3
    if not used.any():
        return prior, prior_df
    df, floor, family = fits.df[used], fits.floor[used], family[used]
    trend, excess = _scatter(own[used], df, floor, family)
    # Robust variances have so few degrees of freedom that they can hide how much they differ.
    ordinary = _scatter(fits.ordinary[used], fits.ordinary_df[used], floor, family)[1]
    excess = max(excess, ordinary, 1e-5)
    half = optimize.brentq(lambda x: special.polygamma(1, x) - excess, 1e-6, 1e6)
    prior[used] = np.exp(trend + special.digamma(half)) / half
    prior_df[used] = np.minimum(np.bincount(family, df)[family] - df, 2 * half)
    return prior, prior_df


def _evenness(spread: np.ndarray, df: np.ndarray) -> np.ndarray:
    """Huynh and Feldt's epsilon, for visits or groups that vary unequally."""
    count = spread.shape[1]
    found = np.einsum("tii->t", spread) ** 2 / np.square(spread).sum(axis=(1, 2))
    each = df / count
    unbiased = ((each + 1) * found - 2) / np.maximum(each - found, TINY)
    return np.clip(unbiased, found, count) / count


def moderated(fits: Fit, family: np.ndarray, cautious: bool = False) -> pd.DataFrame:
    """Effect, 95% interval and p. Tests of one `family` are on one scale, and share a prior.

    `cautious` limits the prior, for variances whose tail is longer than it allows.
    """
    count = fits.spread.shape[1]
    own = np.einsum("tii->t", fits.spread) / count
    prior, prior_df = variance_prior(fits, own, family)
    if cautious:
        prior_df = np.minimum(prior_df, np.minimum(2 * fits.df, CAUTIOUS_PRIOR_DF))
    df = np.where(fits.df > 0, fits.df + prior_df, np.nan)
    spread = fits.df[:, None, None] * fits.spread + (prior_df * prior + TINY)[
        :, None, None
    ] * np.eye(count)
    evenness = _evenness(spread, df)
    variance = np.maximum(np.einsum("tii->t", spread) / count / df, fits.floor + TINY)
    margin = stats.t.ppf(0.975, df) * np.sqrt(variance * fits.unscaled)
    effect = np.where(fits.df > 0, fits.effect, np.nan)
    p = stats.f.sf(fits.explained / variance, evenness * count, evenness * df)
    return pd.DataFrame(
        np.column_stack([effect, effect - margin, effect + margin, p]), None, ESTIMATES
    )


def false_discovery_rate(p: pd.Series, weights: pd.Series | None = None) -> pd.Series:
    """Benjamini and Hochberg's over the tests that were made, weighted as by Genovese et al."""
    made = p.dropna().astype(float)
    weight = 1 if weights is None else weights[made.index] / weights[made.index].mean()
    rate = stats.false_discovery_control((made / weight).clip(upper=1))
    return pd.Series(np.maximum(rate, made), made.index).reindex(p.index)
