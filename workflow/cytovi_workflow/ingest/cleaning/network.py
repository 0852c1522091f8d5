"""A classifier with one hidden layer. Importing scikit-learn would take ten times its training."""

import numpy as np

HIDDEN, BATCH = 24, 256
LEARNING_RATE, WEIGHT_DECAY = 0.02, 0.5


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(logits / 2)


class Network:
    def __init__(self, features: int, rng: np.random.Generator) -> None:
        self.rng = rng
        first, second = (
            rng.normal(0, 0.7 * features**-0.5, features * HIDDEN),
            rng.normal(0, 0.1, HIDDEN),
        )
        # Views of one array, which a step of training updates at once.
        self.weights = np.concatenate([first, second, np.zeros(HIDDEN + 1)], dtype=np.float32)
        self.first = self.weights[: first.size].reshape(features, HIDDEN)
        self.second, self.first_bias, self.second_bias = np.split(
            self.weights[first.size :], [HIDDEN, 2 * HIDDEN]
        )

    def _hidden(self, events: np.ndarray) -> np.ndarray:
        return np.maximum(events @ self.first + self.first_bias, 0)

    def logits(self, events: np.ndarray) -> np.ndarray:
        return self._hidden(events) @ self.second + self.second_bias

    def train(self, events: np.ndarray, is_positive: np.ndarray, steps: int) -> None:
        """Go on from the present weights, with AdamW and a rate that falls to zero."""
        decaying = self.weights[: self.first.size + HIDDEN]
        mean, square = np.zeros_like(self.weights), np.zeros_like(self.weights)
        for step, rows in enumerate(self.rng.integers(0, len(events), (steps, BATCH)), 1):
            batch = events.take(rows, 0)
            hidden = self._hidden(batch)
            error = (sigmoid(hidden @ self.second + self.second_bias) - is_positive[rows]) / BATCH
            back = error[:, None] * self.second * (hidden > 0)
            parts = [
                (batch.T @ back).ravel(),
                error @ hidden,
                back.sum(0),
                error.sum(keepdims=True),
            ]
            gradient, rate = np.concatenate(parts), LEARNING_RATE * (1 - step / (steps + 1))
            decaying *= 1 - rate * WEIGHT_DECAY
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient**2 - square)
            size = np.sqrt(square / (1 - 0.99**step)) + 1e-8
            self.weights -= rate / (1 - 0.9**step) * mean / size
