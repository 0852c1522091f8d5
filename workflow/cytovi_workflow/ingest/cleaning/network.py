"""A classifier with one hidden layer. Importing scikit-learn would take ten times its training."""

import numpy as np

HIDDEN, BATCH = 24, 256
LEARNING_RATE, WEIGHT_DECAY = 0.02, 0.5


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(logits / 2)


class Network:
    def __init__(self, features: int, rng: np.random.Generator) -> None:
        self.rng = rng
        self.first = rng.normal(0, 0.7 * features**-0.5, (features, HIDDEN)).astype(np.float32)
        self.second = rng.normal(0, 0.1, HIDDEN).astype(np.float32)
        self.first_bias, self.second_bias = np.zeros(HIDDEN, np.float32), np.zeros(1, np.float32)

    def _hidden(self, events: np.ndarray) -> np.ndarray:
        return np.maximum(events @ self.first + self.first_bias, 0)

    def logits(self, events: np.ndarray) -> np.ndarray:
        return self._hidden(events) @ self.second + self.second_bias

    def train(self, events: np.ndarray, is_positive: np.ndarray, steps: int) -> None:
        """Go on from the present weights, with AdamW and a rate that falls to zero."""
        weights = [self.first, self.second, self.first_bias, self.second_bias]
        means, squares = ([np.zeros_like(weight) for weight in weights] for _ in range(2))
        for step, rows in enumerate(self.rng.integers(0, len(events), (steps, BATCH)), 1):
            batch = events[rows]
            hidden = self._hidden(batch)
            error = (sigmoid(hidden @ self.second + self.second_bias) - is_positive[rows]) / BATCH
            back = np.outer(error, self.second) * (hidden > 0)
            gradients = [batch.T @ back, error @ hidden, back.sum(0), error.sum()]
            rate = LEARNING_RATE * (1 - step / (steps + 1))
            self.first *= 1 - rate * WEIGHT_DECAY
            self.second *= 1 - rate * WEIGHT_DECAY
            for weight, gradient, mean, square in zip(
                weights, gradients, means, squares, strict=True
            ):
                mean += 0.1 * (gradient - mean)
                square += 0.01 * (gradient**2 - square)
                size = np.sqrt(square / (1 - 0.99**step)) + 1e-8
                weight -= rate / (1 - 0.9**step) * mean / size
