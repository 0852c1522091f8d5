"""The arcsinh cofactor that suits each fluorescence marker of a cohort."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

CONSTANTS = {"flow": 500.0, "spectral": 2000.0, "cytof": 5.0, "citeseq": 5.0}
LADDER = np.sort(
    [float(f"{m}e{e}") for e in range(-1, 9) for m in (1.5, 5)] + [CONSTANTS["spectral"]]
)
"""The only cofactors chosen. Steps of threefold are seldom crossed when a sample is added."""
IS_RUNG = CONSTANTS["spectral"] != LADDER
POINTS = 400
FEWEST_EVENTS = 200
LEAST_GAIN = 0.1
"""Log likelihood per event by which an estimate must beat the instrument's cofactor."""
CHANCE_GAIN = 8
"""Over the root of the number of events, what is added to that, lest a few events decide."""
FEWEST_NEGATIVE, NOISE_WIDTHS, MEDIAN_OF_HALF_NORMAL = 0.02, 1.5, 0.6745
SPLIT_COST = 0.4
ANALOGUE_TOP = 20_000
"""Older instruments have four decades, and their noise lies in the first."""
OTHER_SCALE = 20
"""How far the typical estimate lies from the constant on an instrument with another range."""


class Fit(NamedTuple):
    """Of one marker in one file."""

    likelihoods: np.ndarray
    """Per event, under each cofactor of the ladder."""
    n_events: int


def between_variance(points: np.ndarray) -> np.ndarray:
    """For each row of sorted points and each cut, the variance between the two sides."""
    low = np.arange(1, points.shape[1])
    sums = np.cumsum(points - points.mean(1, keepdims=True), 1)[:, :-1]
    return sums**2 / (low * low[::-1])


def fit_marker(raw: np.ndarray) -> Fit | None:
    """Under each cofactor of the ladder, the fit of one or two normal peaks of one width.

    Like flowVS, this evens out the spread of negative and positive cells. The likelihood includes
    the transform's Jacobian, as Box and Cox's does, so that cofactors can be compared.
    """
    values = np.sort(raw[np.isfinite(raw)]).astype(float)
    # Values clipped to the bottom of the scale would pull the cofactor to 0.
    values = values[values > values[:1].sum()]
    if len(values) < FEWEST_EVENTS or values[0] == values[-1]:
        return None
    points = values[((np.arange(POINTS) + 0.5) / POINTS * len(values)).astype(int)]
    top = np.abs(points).max()
    # Beyond these the transform is all logarithm, or all straight line.
    cofactors = LADDER.clip(top / 3000, top)[:, None]
    shown = np.arcsinh(points / cofactors)
    variance = np.maximum(shown.var(1, keepdims=True), 1e-12)
    share = np.arange(1, POINTS) / POINTS
    entropy = -share * np.log(share) - (1 - share) * np.log1p(-share)
    two_peaks = -0.5 * np.log(np.maximum(variance - between_variance(shown), 1e-12)) - entropy
    fit = np.maximum(two_peaks.max(1), -0.5 * np.log(variance[:, 0]))
    fit -= 0.5 * np.log(points**2 + cofactors**2).mean(1)
    # A cofactor within the noise would draw the negative cells as two peaks, one each side of 0.
    if (below := points[points < 0]).size >= FEWEST_NEGATIVE * POINTS:
        least = np.log(NOISE_WIDTHS * -np.median(below) / MEDIAN_OF_HALF_NORMAL)
        short = least - np.log(LADDER)
        fit = np.where(short > 0, np.interp(least, np.log(LADDER), fit) - SPLIT_COST * short, fit)
    return Fit(fit - fit.max(), len(values))


def marker_cofactor(panels: Sequence[list[Fit]], usual: float) -> float:
    """The usual cofactor, unless another is clearly likelier, and in no panel clearly less so.

    `panels` has the fits of each panel's files. A marker may be on another dye in each.
    """
    typical = np.array([np.median([fit.likelihoods for fit in files], 0) for files in panels])
    gains = typical - typical[:, [np.searchsorted(LADDER, usual)]]
    gain = np.where(IS_RUNG & (gains.min(0) > -LEAST_GAIN), gains.mean(0), -np.inf)
    n_events = sum(fit.n_events for files in panels for fit in files)
    if gain.max() <= LEAST_GAIN + CHANCE_GAIN / np.sqrt(n_events):
        return usual
    good = LADDER[gain >= gain.max() - LEAST_GAIN / 5]
    return float(good[np.abs(np.log(good / usual)).argmin()])


def instrument_cofactor(by_marker: Iterable[list[Fit]], constant: float, top: float) -> float:
    """The technology's constant, unless the values or the `top` of the range show another scale."""
    estimates = sorted(marker_cofactor([fits], constant) for fits in by_marker)
    typical = estimates[len(estimates) // 2] if estimates else constant
    if max(typical / constant, constant / typical) > OTHER_SCALE:
        return typical
    if top < ANALOGUE_TOP:
        return float(LADDER[np.abs(np.log(LADDER * 1000 / top)).argmin()])
    return constant
