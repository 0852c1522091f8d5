"""An estimate of the arcsinh cofactor that suits a marker."""

import numpy as np

POINTS = 400


def between_variance(points: np.ndarray) -> np.ndarray:
    """For each row of sorted points and each cut, the variance between the two sides."""
    low = np.arange(1, points.shape[1])
    sums = np.cumsum(points - points.mean(1, keepdims=True), 1)[:, :-1]
    return sums**2 / (low * low[::-1])


def estimate_cofactor(raw: np.ndarray) -> float:
    """The cofactor under which the values are likeliest as one or two normal peaks of one width.

    Like flowVS, this evens out the spread of negative and positive cells. The likelihood includes
    the transform's Jacobian, as Box and Cox's does, so that cofactors can be compared.
    """
    values = np.sort(raw).astype(float)
    # A spike of zero counts would pull the cofactor to 0. Mass cytometers dither it likewise.
    zeros = values == 0
    values[zeros] = -np.linspace(0, 1, zeros.sum())
    points = np.quantile(values, (np.arange(POINTS) + 0.5) / POINTS)
    top = np.abs(points).max()
    if np.ptp(points) == 0:
        return np.nan
    # Under one count, a cofactor would magnify nothing but the dither.
    cofactors = np.geomspace(max(top / 3000, min(1, top / 30)), top, 120)[:, None]
    shown = np.arcsinh(points / cofactors)
    between = between_variance(shown)
    variance = shown.var(1, keepdims=True)
    share = np.arange(1, POINTS) / POINTS
    entropy = -share * np.log(share) - (1 - share) * np.log1p(-share)
    two_peaks = -0.5 * np.log(np.maximum(variance - between, 1e-12)) - entropy
    fit = np.maximum(two_peaks.max(1), -0.5 * np.log(variance[:, 0]))
    jacobian = -0.5 * np.log(points**2 + cofactors**2).mean(1)
    return float(f"{cofactors[np.argmax(fit + jacobian), 0]:.2g}")
