"""A penalty that pulls the batches together, cell state by cell state.

The latent space is covered with soft k-means states. In each, a batch's cells are moved towards
the mean and spread of all cells there. How many cells a batch has in a state plays no part, so
batches may differ in composition.
"""

import torch
from torch import Tensor, nn

from cytovi_workflow.model.minibatches import RUN, in_runs
from cytovi_workflow.model.objective import CellTensors, Terms
from cytovi_workflow.model.rigidity import MarkerSpace

STATES = 48
# The share of training after which the latent has its geometry, and states are drawn.
START = 0.15
# A state's kernel, in a latent space whose total variance is 9. Wider states span cell types.
KERNEL_VARIANCE = 0.2
MEMORY = 0.9
# A batch is believed by half once a state remembers this many of its cells.
HALF_TRUST = 5
# Differences count relative to a state's variance in each dimension, down to this.
SMALL_VARIANCE = 0.05
# Cells whose markers differ by more than this, beyond their batch's overall offset, are another
# kind of cell, and are not pulled.
LARGEST_BATCH_EFFECT = 0.8
SPREAD_WEIGHT = 3
STRENGTH = 600


class Alignment(nn.Module):
    levels: Tensor
    own: Tensor
    everyone: Tensor
    centres: Tensor

    def __init__(self, space: MarkerSpace, latent_size: int, levels: Tensor, weight: float) -> None:
        """`levels` says, for each stratum, which of the batches to be aligned it belongs to."""
        super().__init__()
        self.register_buffer("levels", levels)
        strata = int(levels.max()) + 1
        self.space, self.weight = space, weight * STRENGTH
        # Running sums per state of 1, the latent, its square and the markers.
        self.widths = [1, latent_size, latent_size, len(space.units)]
        self.register_buffer("own", torch.zeros(strata, STATES, sum(self.widths)))
        self.register_buffer("everyone", torch.zeros(STATES, sum(self.widths)))
        self.register_buffer("centres", torch.zeros(STATES, latent_size))

    def _summary(self, sums: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Count, latent mean, latent variance and marker means."""
        count = sums[..., :1] + 1e-6
        _, mean, square, markers = (sums / count).split(self.widths, dim=-1)
        return count, mean, (square - mean.square()).clamp_min(0), markers

    @torch.no_grad()
    def _gradient(self, z: Tensor, cells: CellTensors) -> Tensor:
        """From running sums: one minibatch has too few cells per batch and state."""
        nearness = torch.addmm(-0.5 * self.centres.square().sum(dim=1), z, self.centres.T)
        shares = in_runs((nearness / KERNEL_VARIANCE).softmax(dim=1))
        stratum = self.levels[cells.stratum[::RUN]]
        rows = torch.cat([torch.ones_like(z[:, :1]), z, z * z, self.space(cells)], dim=1)
        seen = shares.mT @ in_runs(rows)
        self.own.mul_(MEMORY).index_put_((stratum,), seen, accumulate=True)
        _, centres, pooled, usual = self._summary(self.everyone.mul_(MEMORY).add_(seen.sum(dim=0)))
        self.centres.copy_(centres)
        count, mean, variance, markers = self._summary(self.own[stratum])
        trust, gap = count / (count + HALF_TRUST), markers - usual
        gap = gap - trust.mT @ gap / trust.sum(dim=1, keepdim=True)
        unlike = (gap.square().sum(dim=2, keepdim=True) / LARGEST_BATCH_EFFECT**2).square()
        trust = trust * (-unlike).exp() * (SMALL_VARIANCE / (pooled + SMALL_VARIANCE))
        stretch = SPREAD_WEIGHT * trust * (variance - pooled) / (variance + pooled + 0.02)
        offset = trust * (mean - centres) - stretch * mean
        offset, stretch = (shares @ torch.cat([offset, stretch], dim=2)).flatten(0, 1).chunk(2, 1)
        return offset + stretch * z

    def forward(self, terms: Terms, cells: CellTensors, progress: float) -> Tensor:
        z = terms.mean
        if progress <= START:
            self.centres.copy_(z.detach()[torch.randint(len(z), (STATES,))])
            return z.new_zeros(())
        return self.weight * (z * self._gradient(z, cells)).sum() / len(z)
