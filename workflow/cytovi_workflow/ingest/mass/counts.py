"""Compensation of ion counts, which must not go below zero."""

import numpy as np

from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.ingest.cleaning.signals import BLOCK
from cytovi_workflow.ingest.compensate import Compensator

TOLERANCE, MOST_ROUNDS = 1e-6, 500
TELLING_COUNTS = 5


class CountCompensator(Compensator):
    def __init__(self, columns: list[int], matrix: np.ndarray) -> None:
        super().__init__(columns, matrix)
        gram = matrix @ matrix.T
        low, *_, high = np.sort(np.tile(np.linalg.eigvalsh(gram), 2))
        step, shrink = 2 / (high + low), max((high - low) / (high + low), TOLERANCE)
        self.rounds = int(np.ceil(np.log(TOLERANCE) / np.log(shrink)))
        if self.rounds > MOST_ROUNDS:
            raise WorkflowError("The matrix has far more spill than masses can. Is it for flow?")
        self.pull = (step * matrix.T).astype(np.float32)
        self.carry = (np.eye(len(gram)) - step * gram).astype(np.float32)

    def apply(self, values: np.ndarray) -> None:
        """Non-negative least squares of all events at once, by projected gradient descent.

        The matrix is nearly the identity, so each round gains most of a digit.
        """
        with np.errstate(invalid="ignore", over="ignore"):
            for start in range(0, len(values), BLOCK):
                block = values[start : start + BLOCK]
                pull = block.take(self.columns, 1) @ self.pull
                amounts, floor = pull.clip(0), np.zeros_like(pull)
                for _ in range(self.rounds):
                    amounts = amounts @ self.carry
                    amounts += pull
                    np.maximum(amounts, floor, out=amounts)
                block[:, self.columns[: len(self.matrix)]] = amounts

    def missing_spill(self, values: np.ndarray) -> tuple[int, int]:
        """Raw events that should get several counts of spill in a channel seldom have none."""
        counts = values[:, self.columns[: len(self.matrix)]]
        counts = counts[np.isfinite(counts).all(1)].clip(0)
        spill = counts @ (self.matrix[:, : len(self.matrix)] - np.eye(len(self.matrix)))
        is_telling = spill > TELLING_COUNTS
        is_tested = is_telling.sum(0) >= 20
        is_missing = (is_telling & (counts == 0)).sum(0) > 0.25 * is_telling.sum(0)
        return int(np.sum(is_missing & is_tested)), int(is_tested.sum())
