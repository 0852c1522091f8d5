"""Decoding without batch: the average over the batches that measured each marker."""

import numpy as np

from cytovi_workflow.model.layout import Layout
from cytovi_workflow.model.network import FittedNetwork

MOST_PASSES = 8


class CommonDecoder:
    """Exact up to `MOST_PASSES` groups. Beyond, a panel's batches share passes, at their average
    input, so that a cell's cost does not grow with the number of batches."""

    def __init__(self, network: FittedNetwork, layout: Layout) -> None:
        self.network = network
        measured = layout.measured
        patterns, pattern = np.unique(measured, axis=0, return_inverse=True)
        each = MOST_PASSES if len(measured) <= MOST_PASSES else max(1, MOST_PASSES // len(patterns))
        self.passes = []
        for code, has in enumerate(patterns):
            groups = np.flatnonzero(pattern == code)
            bundles = np.array_split(groups, min(each, len(groups)))
            shares = [(layout.average_condition(x), len(x) / len(groups)) for x in bundles]
            self.passes.append((np.flatnonzero(has), shares, len(groups)))
        self.counts = measured.sum(axis=0, dtype=np.float32)

    def __call__(self, z: np.ndarray) -> np.ndarray:
        total = np.zeros((len(z), len(self.counts)), dtype=np.float32, order="F")
        for columns, shares, groups in self.passes:
            total[:, columns] += groups * self.network.average_mean(z, shares, columns)
        return total / self.counts
