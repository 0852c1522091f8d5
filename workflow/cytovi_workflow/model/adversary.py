"""The adversarial classifier that mixes panels, batches or technologies in the latent space."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from cytovi_workflow.model.objective import CellTensors, Terms

HIDDEN = 32


class Adversary(nn.Module):
    level_of_group: Tensor

    def __init__(self, latent_size: int, level_of_group: Tensor, weight: float) -> None:
        super().__init__()
        self.register_buffer("level_of_group", level_of_group)
        self.weight = weight
        self.levels = int(level_of_group.max()) + 1
        sizes = [(latent_size, HIDDEN), (HIDDEN, HIDDEN), (HIDDEN, self.levels)]
        self.layers = nn.ModuleList(nn.Linear(*size) for size in sizes)

    def _log_probabilities(self, x: Tensor, frozen: bool) -> Tensor:
        for index, layer in enumerate(self.layers):
            tensors = [tensor.detach() if frozen else tensor for tensor in layer.parameters()]
            x = functional.linear(x.relu() if index else x, *tensors)
        return x.log_softmax(dim=1)

    def forward(self, terms: Terms, cells: CellTensors, progress: float) -> Tensor:
        """Two losses in one: the classifier learns the true level, the encoder to fool it."""
        z, group = terms.z, cells.group
        levels = torch.arange(self.levels, device=z.device)
        truth = (self.level_of_group[group][:, None] == levels).float()
        learn = self._log_probabilities(z.detach(), frozen=False) * truth
        fool = self._log_probabilities(z, frozen=True) * (1 - truth)
        return -(learn.sum() + fool.sum() * (self.weight / (self.levels - 1))) / len(z)
