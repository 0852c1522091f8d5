"""The forward pass of `CytoVAE`, from its state dict, and that of a fitted one in NumPy."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import count, takewhile
from typing import Any

import numpy as np

# Fixed in scvi-tools' layers.
BATCH_NORM_EPS = 1e-3
VARIANCE_EPS = 1e-4
DECODER_EPS = 1e-6
ENCODER, DECODER = "z_encoder.encoder", "decoder.px_decoder"
MEAN, LOG_VARIANCE = "z_encoder.mean_encoder", "z_encoder.var_encoder"
FIRST, SECOND = "decoder.px_param1_decoder", "decoder.px_param2_decoder"
NORM_PARTS = ("running_mean", "running_var", "weight", "bias")
EVERY = slice(None)
Columns = np.ndarray | slice


def layer_name(side: str, index: int) -> str:
    return f"{side}.fc_layers.Layer {index}"


def linear(x: np.ndarray, weight: np.ndarray, bias: np.ndarray) -> np.ndarray:
    """Column by column in memory, where NumPy adds a bias or picks markers several times faster."""
    product = (weight @ x.T).T
    product += bias
    return product


def softplus(x: np.ndarray) -> np.ndarray:
    # np.logaddexp is ten times slower.
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


class Network(ABC):
    """What training, in torch, and inference, in NumPy, have in common."""

    _exp: Callable[..., Any]
    _softplus: Callable[..., Any]

    def __init__(self, tensors: Mapping[str, Any], likelihood: str) -> None:
        self.tensors, self.likelihood = tensors, likelihood

    def layers(self, side: str) -> Iterator[str]:
        names = (layer_name(side, index) for index in count())
        return takewhile(lambda name: f"{name}.0.weight" in self.tensors, names)

    @abstractmethod
    def hidden(self, side: str, x: Any, condition: Any) -> Any:
        """The last hidden layer of the encoder or the decoder."""

    @abstractmethod
    def head(self, name: str, hidden: Any) -> Any: ...

    def variance(self, hidden: Any) -> Any:
        return self._exp(self.head(LOG_VARIANCE, hidden)) + VARIANCE_EPS

    def encode(self, x: Any, condition: Any) -> tuple[Any, Any]:
        """The posterior's mean and variance, from the encoded markers."""
        hidden = self.hidden(ENCODER, x, condition)
        return self.head(MEAN, hidden), self.variance(hidden)

    def decode(self, z: Any, condition: Any) -> tuple[Any, Any]:
        """The likelihood's parameters: mean and deviation, or Beta's two concentrations."""
        hidden = self.hidden(DECODER, z, condition)
        first, second = self.head(FIRST, hidden), self.head(SECOND, hidden)
        if self.likelihood == "beta":
            first = self._softplus(first) + DECODER_EPS
        return first, self._softplus(second) + DECODER_EPS


class FittedNetwork(Network):
    """With batch norm worked into the weights. A `condition` is one row, for all the cells."""

    _exp, _softplus = staticmethod(np.exp), staticmethod(softplus)

    def __init__(self, tensors: Mapping[str, np.ndarray], likelihood: str) -> None:
        super().__init__(tensors, likelihood)
        sides = (ENCODER, DECODER)
        self._folded = {side: list(map(self._fold, self.layers(side))) for side in sides}

    def _fold(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        weight, bias = (self.tensors[f"{name}.0.{part}"] for part in ("weight", "bias"))
        mean, variance, scale, shift = (self.tensors[f"{name}.1.{part}"] for part in NORM_PARTS)
        gain = scale / np.sqrt(variance + BATCH_NORM_EPS)
        return weight * gain[:, None], (bias - mean) * gain + shift

    def hidden(self, side: str, x: np.ndarray, condition: np.ndarray) -> np.ndarray:
        for weight, bias in self._folded[side]:
            own, given = weight[:, : x.shape[1]], weight[:, x.shape[1] :]
            x = linear(x, own, bias + given @ condition[len(condition) - given.shape[1] :])
            # Four times as fast as against a scalar.
            np.maximum(x, np.zeros((len(x), 1), dtype=x.dtype), out=x)
        return x

    def head(self, name: str, hidden: np.ndarray, columns: Columns = EVERY) -> np.ndarray:
        return linear(hidden, *(self.tensors[f"{name}.{x}"][columns] for x in ("weight", "bias")))

    def decode_mean(self, z: np.ndarray, condition: np.ndarray) -> np.ndarray:
        return self.average_mean(z, [(condition, 1)])

    def average_mean(
        self, z: np.ndarray, shares: Sequence[tuple[np.ndarray, float]], columns: Columns = EVERY
    ) -> np.ndarray:
        """The likelihood's mean, averaged over conditions with shares that sum to 1."""
        is_linear = self.likelihood == "normal"

        def term(condition: np.ndarray, share: float) -> np.ndarray:
            if is_linear:
                found = self.hidden(DECODER, z, condition)
            else:
                first, second = self.decode(z, condition)
                found = (first / (first + second))[:, columns]
            return np.multiply(found, share, out=found)

        total = term(*shares[0])
        for pair in shares[1:]:
            total += term(*pair)
        # A linear head needs one pass, over the average of its inputs.
        return self.head(FIRST, total, columns) if is_linear else total

    def decode_sd(self, z: np.ndarray, condition: np.ndarray) -> np.ndarray:
        first, second = self.decode(z, condition)
        if self.likelihood == "normal":
            return second
        return np.sqrt(first * second / (first + second + 1)) / (first + second)

    def sample(self, z: np.ndarray, condition: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        draw = rng.normal if self.likelihood == "normal" else rng.beta
        return draw(*self.decode(z, condition)).astype(np.float32)
