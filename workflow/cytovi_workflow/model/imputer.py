"""A small network that predicts the markers outside the backbone.

The latent keeps only what the encoder's bottleneck lets through, so a head that also sees the
corrected backbone predicts better than the decoder does.
"""

from collections.abc import Mapping

import numpy as np

from cytovi_workflow.model.network import Columns, linear, softplus

SMALLEST_SD = 0.02


def _silu_of_double(half: np.ndarray) -> np.ndarray:
    """silu(2x) is x + x tanh(x), which takes NumPy the fewest passes."""
    found = np.tanh(half)
    found *= half
    return np.add(found, half, out=found)


class Head:
    """A fitted one, with every constant factor worked into its weights."""

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        self.first = 0.5 * arrays["first"] / arrays["feature_sd"]
        self.first_biases = 0.5 * arrays["batches"] - self.first @ arrays["feature_mean"]
        self.second, self.second_bias = 0.5 * arrays["second"], 0.5 * arrays["second_bias"]
        self.unit = arrays["target_sd"]
        (mean, self.sd), (mean_bias, self.sd_bias) = (
            np.split(arrays[name], 2) for name in ("last", "last_bias")
        )
        self.mean = mean * self.unit[:, None]
        self.mean_bias = mean_bias * self.unit + arrays["target_mean"]

    def predict(
        self, features: np.ndarray, batches: list[int], columns: Columns
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """Means and deviations for `batches`: 0 for corrected values, then codes from 1."""
        found, product = [], (self.first @ features.T).T
        for batch in batches:
            x = _silu_of_double(product + self.first_biases[batch])
            x = _silu_of_double(linear(x, self.second, self.second_bias))
            mean = linear(x, self.mean[columns], self.mean_bias[columns])
            sd = softplus(linear(x, self.sd[columns], self.sd_bias[columns])) + SMALLEST_SD
            found.append((mean, sd * self.unit[columns]))
        return found
