"""A rising curve per marker, fitted so that a new batch's cells lie where the reference's do.

Every sample has its own frequencies of the reference's states, and the cells that fit worst
hardly count, so that neither composition nor a new cell type is taken for a batch effect.
Values are in units of each marker's range.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from cytovi_workflow.model.optimise import optimise
from cytovi_workflow.reference.density import BLUR, Density, log_densities

SEGMENTS = 6
ENDS = (0.005, 0.995)
# How far past the reference's states a curve may bend. Beyond, it has nothing to go by.
REACH = 0.1
STEPS = 150
BATCH_SIZE = 512
PEAK_RATE = 0.15
# The reference's states start this much wider, to reach cells that the batch has moved far.
FIRST_BLUR = 0.15
IGNORED_SHARE = 0.3
# Penalties, in nats per cell. With less on bending and moving far, a large tumour is moved onto
# the normal cells that it resembles.
BENDING, STRETCHING, MOVING, MOVING_FAR, REWEIGHTING = 0.3, 0.03, 0.1, 30.0, 4.0


class Warp(nn.Module):
    """Parameters are sized so that one learning rate suits them all."""

    def __init__(self, values: Tensor, density: Density, samples: int) -> None:
        super().__init__()
        self.density, markers = density, values.shape[1]
        low, high = values.quantile(torch.tensor(ENDS), dim=0)
        middle = values.median(dim=0).values
        low = low.maximum(density.means.amin(dim=0) - REACH).minimum(middle - BLUR)
        high = high.minimum(density.means.amax(dim=0) + REACH).maximum(middle + BLUR)
        self.knots = low[:, None] + (high - low)[:, None] * torch.linspace(0, 1, SEGMENTS + 1)
        self.starts, self.ends = self.knots[:, :-1], self.knots[:, 1:]
        self.centre = values[..., None].clamp(self.starts, self.ends).mean(dim=0)
        self.shift, self.gain, self.noise = (nn.Parameter(torch.zeros(markers)) for _ in range(3))
        self.bend = nn.Parameter(torch.zeros(markers, SEGMENTS))
        self.frequencies = nn.Parameter(torch.zeros(samples, int(density.states.max()) + 1))
        self.within_states = nn.Parameter(torch.zeros(len(density.weights)))

    @property
    def log_slopes(self) -> Tensor:
        return self.gain[:, None] + self.bend

    def moves(self, x: Tensor) -> Tensor:
        along = x[..., None].clamp(self.starts, self.ends) - self.centre
        return 0.2 * self.shift + (along * self.log_slopes.expm1()).sum(dim=-1)

    def likelihood(self, x: Tensor, sample: Tensor, blur: float) -> Tensor:
        density = self.density
        # A new batch may be noisier than the reference.
        variances = density.variances + (0.01 * (2 * self.noise).exp()).square() + blur**2
        logits = (
            density.weights.log() + self.within_states + 2 * self.frequencies[:, density.states]
        )
        weights = functional.embedding(sample, logits.log_softmax(dim=1))
        fit = (log_densities(x + self.moves(x), density.means, variances) + weights).logsumexp(1)
        # Without the slopes, squeezing all cells into one state would fit best.
        inside = (x[..., None] >= self.starts) & (x[..., None] < self.ends)
        fit = fit + inside.flatten(1).float() @ self.log_slopes.flatten()
        return fit.logaddexp(fit.detach().quantile(IGNORED_SHARE)).mean()

    def penalty(self) -> Tensor:
        moved = self.moves(self.knots.T).square()
        return (
            BENDING * self.bend.diff(dim=1).square().sum()
            + STRETCHING * self.log_slopes.square().sum()
            + (MOVING * moved + MOVING_FAR * moved.square()).mean(dim=0).sum()
            + REWEIGHTING * self.density.weights @ self.within_states.square()
        )


def fit_warp(
    points: np.ndarray, samples: np.ndarray, density: Density
) -> tuple[np.ndarray, np.ndarray]:
    """Knots, as markers by knots, and how far each moves. `samples` holds a code per cell."""
    values, sample = torch.as_tensor(points, dtype=torch.float32), torch.as_tensor(samples)
    values = values + BLUR * torch.randn_like(values)
    warp = Warp(values, density, int(sample.max()) + 1)

    def loss_at(progress: float) -> Tensor:
        rows, blur = (
            torch.randint(len(values), (BATCH_SIZE,)),
            FIRST_BLUR * max(0, 1 - 2 * progress),
        )
        return warp.penalty() - warp.likelihood(values[rows], sample[rows], blur)

    optimise(warp.parameters(), loss_at, STEPS, PEAK_RATE)
    return warp.knots.numpy(), warp.moves(warp.knots.T).T.detach().numpy()
