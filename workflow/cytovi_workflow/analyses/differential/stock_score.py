"""The abundance score of scvi-tools' `CYTOVI.differential_abundance`, in linear time.

A sample's density there is a product over latent dimensions of one-dimensional mixtures, so each
factor can be tabulated once and looked up.
"""

import numpy as np
from scipy.interpolate import BSpline, make_interp_spline

from cytovi_workflow.analyses.differential.units import Design

MOST_KNOTS = 768
MERGE_ABOVE = 500
CHUNK = 100_000


def _knots(mean: np.ndarray, sd: np.ndarray) -> np.ndarray:
    """Dense where the cells are, sparser towards outliers."""
    centre, scale = np.median(mean), 2 * mean.std() + sd.mean()
    ends = np.arcsinh((np.array([mean.min(), mean.max()]) - centre) / scale)
    ends += [-0.01, 0.01]
    count = int(np.clip(3 * scale * np.ptp(ends) / np.quantile(sd, 0.05), 16, MOST_KNOTS))
    return centre + scale * np.sinh(np.linspace(ends[0], ends[1], count))


def _components(mean: np.ndarray, sd: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Weights, means and variances. Near-equal posteriors merge into one of the same moments."""
    if len(mean) <= MERGE_ABOVE:
        return np.full(len(mean), 1 / len(mean)), mean, sd**2
    width = np.round(np.log(sd) * 4)
    place = np.round(mean / np.exp(width / 4) * 1.5)
    _, member, size = np.unique(place * 1024 + width, return_inverse=True, return_counts=True)
    centre = np.bincount(member, mean) / size
    return (
        size / len(mean),
        centre,
        np.bincount(member, sd**2 + (mean - centre[member]) ** 2) / size,
    )


def _log_mixture(knots: np.ndarray, mean: np.ndarray, sd: np.ndarray) -> np.ndarray:
    weight, centre, variance = (part.astype(np.float32) for part in _components(mean, sd))
    terms = np.square(knots.astype(np.float32)[:, None] - centre)
    terms *= -0.5 / variance
    terms += np.log(weight / np.sqrt(2 * np.pi * variance))
    top = terms.max(axis=1, keepdims=True)
    # Denormal numbers are slow, and add nothing.
    return top[:, 0] + np.log(np.exp(np.maximum(terms - top, -60)).sum(axis=1))


class SampleDensities:
    """Each sample's density. `sample` is a cell's row in the sheet, or -1 to leave it out."""

    def __init__(self, mean: np.ndarray, sd: np.ndarray, sample: np.ndarray, samples: int) -> None:
        members = {row: np.flatnonzero(sample == row) for row in np.unique(sample[sample >= 0])}
        self.has_cells = np.isin(np.arange(samples), list(members))
        self.splines = []
        for means, sds in zip(mean.T, sd.T, strict=True):
            means, sds = means.astype(float), sds.astype(float)
            knots = _knots(means, sds)
            table = np.zeros((len(knots), samples))
            for row, cells in members.items():
                table[:, row] = _log_mixture(knots, means[cells], sds[cells])
            self.splines.append(make_interp_spline(knots, table))

    def log_density(self, points: np.ndarray) -> np.ndarray:
        """Points by samples."""
        total = np.zeros((len(points), len(self.has_cells)))
        for spline, values in zip(self.splines, points.T, strict=True):
            total += BSpline.design_matrix(values, spline.t, 3, extrapolate=True) @ spline.c
        return total

    def ratio(self, design: Design, log_density: np.ndarray) -> np.ndarray:
        """The natural log of the test samples' median density over that of the reference."""
        tested = design.tested
        if len(design.factors) > 1:
            tested = design.layout().unweighted().residuals(tested)
        tested = tested.ravel()[design.unit]
        medians = []
        for side in (tested > tested.mean(), tested <= tested.mean()):
            rows = design.rows[side & self.has_cells[design.rows]]
            ordered = np.sort(log_density[:, rows], axis=1)
            medians.append(
                np.logaddexp(ordered[:, (len(rows) - 1) // 2], ordered[:, len(rows) // 2])
            )
        return medians[0] - medians[1]

    def scores(self, design: Design, points: np.ndarray) -> np.ndarray:
        chunks = np.array_split(points, -(-len(points) // CHUNK))
        return np.concatenate([self.ratio(design, self.log_density(chunk)) for chunk in chunks])
