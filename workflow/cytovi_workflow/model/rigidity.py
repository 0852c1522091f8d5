"""A penalty that keeps the distances between the cells of any one batch.

It gives the latent space the geometry of the markers, and stops `Alignment` from merging cell
states that a batch tells apart.
"""

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from torch.nn import functional

from cytovi_workflow.model.correction.matching import find_states
from cytovi_workflow.model.minibatches import RUN, in_runs
from cytovi_workflow.model.objective import CellTensors, Terms

LATENT_SPREAD = 3.0
STRENGTH = 100
QUANTILE_CELLS = 100_000
BACKGROUND_STATES = 8


def _background(values: Tensor) -> Tensor:
    """Per marker with a negative population, the bounds of its lower half, which is only noise."""
    points = values.cpu().numpy()
    points = points / points.std(axis=0).clip(2 * np.median(points.std(axis=0)) + 1e-6)
    states = pd.DataFrame(values.cpu().numpy()).groupby(
        find_states(points, BACKGROUND_STATES, 0).assign(points)[1]
    )
    medians, markers = states.median().to_numpy(), np.arange(values.shape[1])
    lowest = medians.min(axis=0)
    width = 3 * states.std(ddof=0).to_numpy()[medians.argmin(axis=0), markers]
    width *= medians.max(axis=0) - lowest > width
    return values.new_tensor(np.array([lowest - width, lowest]))


class MarkerSpace:
    """The encoded markers in the units that the latent space is to have."""

    def __init__(self, cells: CellTensors, zero: Tensor, span: Tensor) -> None:
        """Per marker, `zero` is 0 on the model's scale, and `span` that scale's unit on X's."""
        seen = cells.seen[:: 1 + len(cells) // QUANTILE_CELLS]
        # How far below zero a value lies comes from compensation, not from the cell.
        self.floor = zero.minimum(seen.quantile(0.05, dim=0))
        self.background = _background(seen.maximum(self.floor) * span) / span
        # Markers count in their transformed units, so that one which is only noise counts little;
        # but none counts far more than the rest, as untransformed scatter would.
        scaled_spread = self._signal(seen).std(dim=0).clamp_min(1e-6)
        spread = scaled_spread * span
        spread = spread.minimum(2 * spread.median())
        self.units = LATENT_SPREAD * spread / spread.norm() / scaled_spread

    def _signal(self, seen: Tensor) -> Tensor:
        seen = seen.maximum(self.floor)
        return seen - seen.clamp(*self.background)

    def __call__(self, cells: CellTensors) -> Tensor:
        return self._signal(cells.seen) * self.units


class Rigidity(nn.Module):
    def __init__(self, space: MarkerSpace, strata: int, weight: float) -> None:
        super().__init__()
        self.space, self.weight = space, weight * STRENGTH
        # A marker may be brighter in one batch than in another.
        self.log_gain = nn.Parameter(torch.zeros(strata, len(space.units)))

    def forward(self, terms: Terms, cells: CellTensors, progress: float) -> Tensor:
        log_gain = functional.embedding(cells.stratum[::RUN], self.log_gain)
        weights = (2 * (log_gain - self.log_gain.mean(dim=0))).exp()
        squares = in_runs(self.space(cells)).diff(dim=1).square()
        by_markers = (squares @ weights[..., None] + 1e-8).sqrt()
        by_latent = in_runs(terms.mean).diff(dim=1).norm(dim=2, keepdim=True)
        return self.weight * functional.smooth_l1_loss(by_latent, by_markers)
