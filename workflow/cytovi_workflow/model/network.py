"""The forward pass of `CytoVAE`, as plain functions of its tensors.

Training passes the module's own parameters. Inference passes stored tensors, without scvi-tools.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count, takewhile
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

# Fixed in scvi-tools' layers.
BATCH_NORM_EPS = 1e-3
VARIANCE_EPS = 1e-4
DECODER_EPS = 1e-6
ENCODER_HEADS = ["z_encoder.mean_encoder", "z_encoder.var_encoder"]
DECODER_HEADS = ["decoder.px_param1_decoder", "decoder.px_param2_decoder"]
# Ten times stock's, since our schedule is short and the running statistics must keep up.
BATCH_NORM_MOMENTUM = 0.1


@dataclass(frozen=True)
class Layer:
    weight: Tensor
    bias: Tensor
    norm: tuple[Tensor, Tensor, Tensor, Tensor] | None
    """Running mean, running variance, scale and shift."""

    def __call__(self, x: Tensor, condition: Tensor, training: bool) -> Tensor:
        """`condition` has a row per cell, or one row for all of them."""
        weight, bias, width = self.weight, self.bias, x.shape[1]
        if extra := weight.shape[1] - width:
            if len(condition) == 1:
                weight, bias = weight[:, :width], bias + weight[:, width:] @ condition[0, -extra:]
            else:
                x = torch.cat([x, condition[:, -extra:]], dim=1)
        x = functional.linear(x, weight, bias)
        if self.norm:
            x = functional.batch_norm(x, *self.norm, training, BATCH_NORM_MOMENTUM, BATCH_NORM_EPS)
        return x.relu_()

    def folded(self) -> Self:
        """The same layer with its batch norm worked into the weights."""
        if not self.norm:
            return self
        mean, variance, scale, shift = self.norm
        gain = scale * (variance + BATCH_NORM_EPS).rsqrt()
        return type(self)(self.weight * gain[:, None], (self.bias - mean) * gain + shift, None)


def _layers(tensors: Mapping[str, Tensor], prefix: str) -> list[Layer]:
    names = (f"{prefix}.fc_layers.Layer {index}" for index in count())
    return [
        Layer(
            tensors[f"{name}.0.weight"],
            tensors[f"{name}.0.bias"],
            (
                tensors[f"{name}.1.running_mean"],
                tensors[f"{name}.1.running_var"],
                tensors[f"{name}.1.weight"],
                tensors[f"{name}.1.bias"],
            ),
        )
        for name in takewhile(lambda name: f"{name}.0.weight" in tensors, names)
    ]


def _dropout(x: Tensor, rate: float) -> Tensor:
    # Four 16-bit draws from each random word: torch's own dropout takes a third of a CPU step.
    words = torch.empty(-(-x.numel() // 4), dtype=torch.int64, device=x.device)
    draws = words.random_(-(2**63), None).view(torch.int16)[: x.numel()].view(x.shape)
    return x * (draws >= round(rate * 2**16) - 2**15).to(x.dtype).div_(1 - rate)


@dataclass(frozen=True)
class Network:
    tensors: Mapping[str, Tensor]
    likelihood: str
    dropout: float
    encoder: list[Layer]
    decoder: list[Layer]

    @classmethod
    def of(cls, tensors: Mapping[str, Tensor], likelihood: str, dropout: float = 0) -> Self:
        """From a `CytoVAE`'s state dict."""
        sides = _layers(tensors, "z_encoder.encoder"), _layers(tensors, "decoder.px_decoder")
        return cls(tensors, likelihood, dropout, *sides)

    def folded(self) -> Self:
        """A faster equal, for inference only."""
        return replace(
            self,
            encoder=[layer.folded() for layer in self.encoder],
            decoder=[layer.folded() for layer in self.decoder],
        )

    def _heads(self, names: list[str], x: Tensor, columns: Tensor | None = None) -> list[Tensor]:
        """Several output layers as one matrix product."""
        parts = [[self.tensors[f"{name}.{part}"] for name in names] for part in ("weight", "bias")]
        if columns is not None:
            parts = [[tensor[columns] for tensor in tensors] for tensors in parts]
        outputs = functional.linear(x, *map(torch.cat, parts)).chunk(len(names), dim=1)
        return [output.contiguous() for output in outputs]

    def encode(self, x: Tensor, condition: Tensor, training: bool = False) -> tuple[Tensor, Tensor]:
        """The posterior's mean and variance, from the encoded markers."""
        for layer in self.encoder:
            x = layer(x, condition, training)
            if training and self.dropout:
                x = _dropout(x, self.dropout)
        mean, log_variance = self._heads(ENCODER_HEADS, x)
        return mean, log_variance.exp() + VARIANCE_EPS

    def _decoder_features(self, z: Tensor, condition: Tensor, training: bool) -> Tensor:
        for layer in self.decoder:
            z = layer(z, condition, training)
        return z

    def decode(
        self, z: Tensor, condition: Tensor, training: bool = False, columns: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """The likelihood's parameters: mean and deviation, or Beta's two concentrations."""
        features = self._decoder_features(z, condition, training)
        first, second = self._heads(DECODER_HEADS, features, columns)
        if self.likelihood == "beta":
            first = functional.softplus(first) + DECODER_EPS
        return first, functional.softplus(second) + DECODER_EPS

    def decode_mean(self, z: Tensor, condition: Tensor, columns: Tensor | None = None) -> Tensor:
        return self.average_mean(z, [(condition, 1)], columns)

    def average_mean(
        self, z: Tensor, shares: Sequence[tuple[Tensor, float]], columns: Tensor | None = None
    ) -> Tensor:
        """The likelihood's mean, averaged over conditions with shares that sum to 1."""
        is_linear = self.likelihood == "normal"

        def term(condition: Tensor) -> Tensor:
            if is_linear:
                return self._decoder_features(z, condition, training=False)
            first, second = self.decode(z, condition, columns=columns)
            return first / (first + second)

        total = term(shares[0][0]) * shares[0][1]
        for condition, share in shares[1:]:
            total.add_(term(condition), alpha=share)
        # A linear head needs one pass, over the average of its inputs.
        return self._heads(DECODER_HEADS[:1], total, columns)[0] if is_linear else total

    def distribution(self, first: Tensor, second: Tensor) -> torch.distributions.Distribution:
        """The likelihood with the parameters that `decode` gave."""
        family = {"normal": torch.distributions.Normal, "beta": torch.distributions.Beta}
        return family[self.likelihood](first, second, validate_args=False)
