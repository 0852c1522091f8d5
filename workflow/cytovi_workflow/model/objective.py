"""`CytoVAE`'s evidence lower bound, arranged for speed."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import torch
from anndata import AnnData
from torch import Tensor

from cytovi_workflow.model.inputs import ModelInputs
from cytovi_workflow.model.network import Network

HALF_LOG_TAU = 0.5 * math.log(math.tau)
PRIOR_SCALE_EPS = 1e-4


@dataclass(frozen=True)
class CellTensors:
    """Cells as the model takes them, resident on its device."""

    values: Tensor
    """Scaled; 0.5 where not measured, which every likelihood can score."""
    measured: Tensor | None
    encoded: Tensor | None
    """The columns that the encoder sees, if not all."""
    conditions: Tensor
    condition: Tensor
    """Each cell's row of `conditions`."""
    group: Tensor
    stratum: Tensor
    """A code for each combination of group and categorical covariates."""
    label_boost: Tensor | None
    """Added to the prior's logits; all zero for a cell without a label."""

    @classmethod
    def of(cls, cells: AnnData, inputs: ModelInputs, device: torch.device) -> Self:
        def put(array: np.ndarray) -> Tensor:
            return torch.as_tensor(array, device=device)

        layout, scaled = inputs.layout, inputs.scaled(cells)
        measured = ~np.isnan(scaled)
        conditions, condition = layout.conditions(cells.obs)
        levels = np.unique(conditions[:, len(layout.continuous) :], axis=0, return_inverse=True)[1]
        boost = None
        if layout.labels:
            is_label = layout.label_codes(cells.obs)[:, None] == np.arange(len(layout.labels))
            boost = put(is_label).float() * inputs.recipe.model.label_weight
        return cls(
            values=put(np.where(measured, scaled, np.float32(0.5))),
            measured=None if measured.all() else put(measured).float(),
            encoded=None if all(layout.encoded) else put(np.flatnonzero(layout.encoded)),
            conditions=put(conditions),
            condition=put(condition),
            group=put(layout.group_codes(cells.obs)),
            stratum=put(levels[condition]),
            label_boost=boost,
        )

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def seen(self) -> Tensor:
        return self.values if self.encoded is None else self.values.index_select(1, self.encoded)

    def __getitem__(self, rows: Tensor) -> Self:
        per_cell = ["values", "measured", "condition", "group", "stratum", "label_boost"]
        present = {name: getattr(self, name) for name in per_cell}
        taken = {name: x.index_select(0, rows) for name, x in present.items() if x is not None}
        return replace(self, **taken)


class Terms(NamedTuple):
    """Means over cells, and the latent that gave them."""

    reconstruction: Tensor
    kl: Tensor
    mean: Tensor
    variance: Tensor
    z: Tensor


def component_log_densities(network: Network, z: Tensor, boost: Tensor | None = None) -> Tensor:
    """Log of weight times density for each prior component, as one matrix product of [z^2, z]."""
    means, logits = network.tensors["prior_means"], network.tensors["prior_logits"]
    scales = network.tensors["prior_log_scales"].exp() + PRIOR_SCALE_EPS
    precision = scales.pow(-2)
    pull = means * precision
    constant = (0.5 * means * pull + scales.log() + HALF_LOG_TAU).sum(dim=1)
    log_weights = (logits if boost is None else logits + boost).log_softmax(dim=-1)
    coefficients = torch.cat([-0.5 * precision, pull], dim=1)
    return torch.addmm(log_weights - constant, torch.cat([z * z, z], dim=1), coefficients.T)


def _kl(
    network: Network, mean: Tensor, variance: Tensor, z: Tensor, boost: Tensor | None
) -> Tensor:
    cells, size = z.shape
    entropy = 0.5 * variance.log().sum() / cells + size * (HALF_LOG_TAU + 0.5)
    if "prior_means" not in network.tensors:
        return 0.5 * (mean.square() + variance).sum() / cells + size * HALF_LOG_TAU - entropy
    return -component_log_densities(network, z, boost).logsumexp(dim=1).mean() - entropy


def elbo_terms(network: Network, cells: CellTensors, noise_floor: float = 0) -> Terms:
    """The negative ELBO's two terms, from one draw of the latent.

    With `noise_floor` the Normal likelihood is its expectation over that much added noise, so that
    values tied at zero cannot drive a deviation to zero.
    """
    x, condition = cells.values, cells.conditions.index_select(0, cells.condition)
    mean, variance = network.encode(cells.seen, condition)
    z = torch.addcmul(mean, variance.sqrt(), torch.randn(mean.shape).to(mean.device))
    first, second = network.decode(z, condition)
    if network.likelihood == "normal":
        squares = (x - first).square() + noise_floor**2
        surprise = torch.addcdiv(second.log() + HALF_LOG_TAU, squares, second.square(), value=0.5)
    else:
        surprise = -torch.distributions.Beta(first, second, validate_args=False).log_prob(x)
    if cells.measured is not None:
        surprise = surprise * cells.measured
    kl = _kl(network, mean, variance, z, cells.label_boost)
    return Terms(surprise.sum() / len(x), kl, mean, variance, z)
