"""A penalty that pulls the batches together, cell state by cell state.

The latent space is covered with soft k-means states. In each, a batch's cells are moved towards
the mean and spread of all cells there. How many cells a batch has in a state plays no part, so
batches may differ in composition.
"""

import torch
from torch import Tensor, nn

from cytovi_workflow.model.minibatches import RUN, in_runs
from cytovi_workflow.model.objective import Cells, Terms

STATES = 48
# Shares of training. States start wide, to catch batches that lie far apart, and then narrow.
START, NARROW_BY = 0.1, 0.4
# Variances of a state's kernel, in a latent space whose total variance is 9.
WIDE, NARROW = 1.0, 0.15
MEMORY = 0.9
# A batch is believed by half once a state remembers this many of its cells.
HALF_TRUST = 5
# Differences count relative to a state's variance in each dimension, down to this.
SMALL_VARIANCE = 0.05
SPREAD_WEIGHT = 3
STRENGTH = 600


def _summary(moments: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Count, mean and variance from running sums of 1, z and z squared."""
    count = moments[..., :1] + 1e-6
    mean, square = (moments[..., 1:] / count).chunk(2, dim=-1)
    return count, mean, (square - mean.square()).clamp_min(0)


class Alignment(nn.Module):
    own: Tensor
    everyone: Tensor
    centres: Tensor

    def __init__(self, latent_size: int, strata: int, weight: float) -> None:
        super().__init__()
        self.weight = weight * STRENGTH
        self.register_buffer("own", torch.zeros(strata, STATES, 1 + 2 * latent_size))
        self.register_buffer("everyone", torch.zeros(STATES, 1 + 2 * latent_size))
        self.register_buffer("centres", torch.zeros(STATES, latent_size))

    def _shares(self, z: Tensor, progress: float) -> Tensor:
        width = NARROW * (WIDE / NARROW) ** max(0, 1 - progress / NARROW_BY)
        if progress < NARROW_BY:
            # Wide states fall onto each other, and need a nudge to part again.
            self.centres += 0.02 * torch.randn_like(self.centres)
        nearness = torch.addmm(-0.5 * self.centres.square().sum(dim=1), z, self.centres.T)
        return in_runs((nearness / width).softmax(dim=1))

    @torch.no_grad()
    def _gradient(self, z: Tensor, stratum: Tensor, progress: float) -> Tensor:
        """From running sums: one minibatch has too few cells per batch and state."""
        shares = self._shares(z, progress)
        seen = shares.mT @ in_runs(torch.cat([torch.ones_like(z[:, :1]), z, z * z], dim=1))
        self.own.mul_(MEMORY).index_put_((stratum,), seen, accumulate=True)
        _, centres, pooled = _summary(self.everyone.mul_(MEMORY).add_(seen.sum(dim=0)))
        self.centres.copy_(centres)
        count, mean, variance = _summary(self.own[stratum])
        trust = count / (count + HALF_TRUST) * (SMALL_VARIANCE / (pooled + SMALL_VARIANCE))
        stretch = SPREAD_WEIGHT * trust * (variance - pooled) / (variance + pooled + 0.02)
        offset = trust * (mean - centres) - stretch * mean
        offset, stretch = (shares @ torch.cat([offset, stretch], dim=2)).flatten(0, 1).chunk(2, 1)
        return offset + stretch * z

    def forward(self, terms: Terms, cells: Cells, progress: float) -> Tensor:
        z = terms.mean
        if progress <= START:
            self.centres.copy_(z.detach()[torch.randint(len(z), (STATES,), device=z.device)])
            return z.new_zeros(())
        return self.weight * (z * self._gradient(z, cells.stratum[::RUN], progress)).sum() / len(z)
