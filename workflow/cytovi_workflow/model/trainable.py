"""`CytoVAE`'s tensors in torch: where they start, and the forward pass that trains them."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional

from cytovi_workflow.model import network
from cytovi_workflow.model.inputs import ModelInputs
from cytovi_workflow.model.network import DECODER, ENCODER, Network
from cytovi_workflow.model.objective import CellTensors

# Ten times stock's, since our schedule is short and the running statistics must keep up.
BATCH_NORM_MOMENTUM = 0.1
FIRST_LOG_VARIANCE = -4.0
MOMENT_CELLS = 20_000


def _start_heads(heads: dict[str, nn.Linear], cells: CellTensors, likelihood: str) -> None:
    """At each marker's mean and spread, with narrow posteriors, which lose no dimension."""
    step = 1 + len(cells) // MOMENT_CELLS
    values = cells.values[::step].cpu()
    weights = torch.ones_like(values) if cells.measured is None else cells.measured[::step].cpu()
    weights = weights / weights.sum(dim=0).clamp_min(1)
    mean = (weights * values).sum(dim=0)
    sd = (weights * (values - mean).square()).sum(dim=0).sqrt().clamp(0.01, 10)
    biases = {network.LOG_VARIANCE: torch.tensor(FIRST_LOG_VARIANCE)}
    if likelihood == "normal":
        biases |= {network.FIRST: mean, network.SECOND: sd.expm1().log()}
    for name, bias in biases.items():
        heads[name].weight.detach().mul_(0.1)
        heads[name].bias.detach().copy_(bias)


def initial_tensors(inputs: ModelInputs, cells: CellTensors) -> dict[str, Tensor]:
    """The state dict of an untrained `CytoVAE`, without the seconds that importing it takes."""
    layout, model, latent = inputs.layout, inputs.recipe.model, inputs.latent_size
    markers, encoded, numbers = len(layout.markers), sum(layout.encoded), len(layout.continuous)
    given = len(layout.average_condition([0]))
    sizes = {network.MEAN: latent, network.LOG_VARIANCE: latent}
    sizes |= {network.FIRST: markers, network.SECOND: markers}
    heads = {name: nn.Linear(model.hidden, size) for name, size in sizes.items()}
    _start_heads(heads, cells, model.likelihood)
    parts: dict[str, nn.Module] = {**heads}
    for side, width, told in ((ENCODER, encoded, model.encodes_batch), (DECODER, latent, True)):
        for index in range(model.layers):
            # Only a first layer sees the continuous covariates.
            size = model.hidden + told * (given - numbers) if index else width + told * given
            layer = nn.Linear(size, model.hidden), nn.BatchNorm1d(model.hidden)
            parts[network.layer_name(side, index)] = nn.Sequential(*layer)
    tensors: dict[str, Tensor] = {}
    for name, part in parts.items():
        tensors |= part.state_dict(prefix=f"{name}.", keep_vars=True)
    # Batches start alike in the encoder: random offsets can leave one stranded.
    tensors[f"{network.layer_name(ENCODER, 0)}.0.weight"].detach()[:, encoded:] = 0
    if model.prior != "isotropic":
        shape = len(layout.labels) or model.components or latent, latent
        tensors["prior_means"] = nn.Parameter(torch.randn(shape) * (not layout.labels))
        tensors["prior_log_scales"] = nn.Parameter(torch.zeros(shape))
        tensors["prior_logits"] = nn.Parameter(torch.zeros(shape[0]))
    device = cells.values.device
    return {n: x.detach().to(device).requires_grad_(x.requires_grad) for n, x in tensors.items()}


def _dropout(x: Tensor, rate: float) -> Tensor:
    # Four 16-bit draws from each random word: torch's own dropout takes a third of a CPU step.
    words = torch.empty(-(-x.numel() // 4), dtype=torch.int64)
    draws = words.random_(-(2**63), None).view(torch.int16)[: x.numel()].view(x.shape).to(x.device)
    return x * (draws >= round(rate * 2**16) - 2**15).to(x.dtype).div_(1 - rate)


class TrainableNetwork(Network):
    """A `condition` has a row per cell."""

    _exp, _softplus = staticmethod(torch.exp), staticmethod(functional.softplus)

    def __init__(
        self, tensors: Mapping[str, Tensor], likelihood: str, dropout: float, *, training: bool
    ) -> None:
        super().__init__(tensors, likelihood)
        self.dropout, self.training = dropout * training, training

    def hidden(self, side: str, x: Tensor, condition: Tensor) -> Tensor:
        for name in self.layers(side):
            if extra := self.tensors[f"{name}.0.weight"].shape[1] - x.shape[1]:
                x = torch.cat([x, condition[:, -extra:]], dim=1)
            mean, variance, scale, shift = (
                self.tensors[f"{name}.1.{n}"] for n in network.NORM_PARTS
            )
            x = functional.batch_norm(
                self.head(f"{name}.0", x),
                *(mean, variance, scale, shift),
                training=self.training,
                momentum=BATCH_NORM_MOMENTUM,
                eps=network.BATCH_NORM_EPS,
            ).relu_()
            if side == ENCODER and self.dropout:
                x = _dropout(x, self.dropout)
        return x

    def head(self, name: str, hidden: Tensor) -> Tensor:
        weight, bias = self.tensors[f"{name}.weight"], self.tensors[f"{name}.bias"]
        return functional.linear(hidden, weight, bias)
