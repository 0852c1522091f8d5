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
        self.second = 0.5 * arrays["second"]
        # By batch. It enters the second layer, so that one first layer serves every batch; up to
        # format 2 it entered the first.
        first = arrays["batches"] if "batches" in arrays else arrays["first_bias"][None]
        self.first_biases = 0.5 * first - self.first @ arrays["feature_mean"]
        second = arrays.get("second_batches", np.zeros((len(first), 1), dtype=np.float32))
        self.second_biases = 0.5 * (arrays["second_bias"] + second)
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
        found, below = [], None
        for batch in batches:
            if below is None or len(self.first_biases) > 1:
                x = _silu_of_double(linear(features, self.first, self.first_biases[batch]))
                below = (self.second @ x.T).T
            x = _silu_of_double(below + self.second_biases[batch])
            mean = linear(x, self.mean[columns], self.mean_bias[columns])
            sd = softplus(linear(x, self.sd[columns], self.sd_bias[columns])) + SMALLEST_SD
            found.append((mean, sd * self.unit[columns]))
        return found
