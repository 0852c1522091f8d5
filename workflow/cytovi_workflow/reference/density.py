"""Where a reference's cells lie: a Gaussian mixture for each of its cell states."""

from dataclasses import dataclass
from typing import Self

import faiss
import numpy as np
import torch
from torch import Tensor

COMPONENTS = 120
CELLS_PER_COMPONENT = 25
MOST_CELLS_PER_STATE = 3000
ROUNDS = 8
# Added to every value, in units of a marker's range: mass cytometry's exact zeros have no density.
BLUR = 0.03


def log_densities(points: Tensor, means: Tensor, variances: Tensor) -> Tensor:
    """Points by components, up to a constant."""
    weights = torch.cat([-0.5 / variances, means / variances], dim=1)
    constants = -0.5 * (means.square() / variances + variances.log()).sum(dim=1)
    return torch.addmm(constants, torch.cat([points.square(), points], dim=1), weights.T)


def _mixture(points: Tensor, size: int, seed: int) -> tuple[Tensor, Tensor, Tensor]:
    start = faiss.Kmeans(points.shape[1], size, niter=5, seed=seed, min_points_per_centroid=1)
    start.train(points.numpy())
    shares = torch.eye(size)[start.assign(points.numpy())[1]]
    for _ in range(ROUNDS):
        counts = shares.sum(dim=0)[:, None] + 1e-6
        means, weights = shares.T @ points / counts, counts[:, 0] / len(points)
        variances = (shares.T @ points.square() / counts - means.square()).clamp_min(0) + BLUR**2
        shares = (log_densities(points, means, variances) + weights.log()).softmax(dim=1)
    return means, variances, weights


@dataclass(frozen=True)
class Density:
    means: Tensor
    variances: Tensor
    weights: Tensor
    """Each component's share of all cells."""
    states: Tensor
    """Each component's state."""

    @classmethod
    def fit(cls, points: np.ndarray, states: np.ndarray, seed: int) -> Self:
        _, codes, counts = np.unique(states, return_inverse=True, return_counts=True)
        wanted = np.minimum(
            COMPONENTS * counts**0.5 / (counts**0.5).sum(), counts / CELLS_PER_COMPONENT
        )
        parts = []
        for code, size in enumerate(wanted.round().clip(1).astype(int).tolist()):
            own = torch.as_tensor(points[codes == code], dtype=torch.float32)
            own = own[torch.randperm(len(own))[:MOST_CELLS_PER_STATE]]
            means, variances, weights = _mixture(own, size, seed)
            share = counts[code] / len(points)
            parts.append((means, variances, weights * share, torch.full((size,), code)))
        return cls(*map(torch.cat, zip(*parts, strict=True)))
