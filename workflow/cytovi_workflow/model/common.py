"""Decoding without batch: the average over the batches that measured each marker."""

import numpy as np
import torch
from torch import Tensor

from cytovi_workflow.model.layout import Layout
from cytovi_workflow.model.network import Network

MOST_PASSES = 8


class CommonDecoder:
    """Exact up to `MOST_PASSES` groups. Beyond, a panel's batches share passes, at their average
    input, so that a cell's cost does not grow with the number of batches."""

    def __init__(self, network: Network, layout: Layout, device: torch.device) -> None:
        self.network = network
        measured = layout.measured
        self.markers = measured.shape[1]
        patterns, pattern = np.unique(measured, axis=0, return_inverse=True)
        each = MOST_PASSES if len(measured) <= MOST_PASSES else max(1, MOST_PASSES // len(patterns))
        self.passes = []
        for code, has in enumerate(patterns):
            groups = np.flatnonzero(pattern == code)
            bundles = np.array_split(groups, min(each, len(groups)))
            conditions = np.stack([layout.average_condition(bundle) for bundle in bundles])
            shares = [len(bundle) / len(groups) for bundle in bundles]
            given = torch.as_tensor(conditions[:, None], device=device)
            columns = torch.as_tensor(np.flatnonzero(has), device=device)
            self.passes.append((columns, list(zip(given, shares, strict=True)), len(groups)))
        self.counts = torch.as_tensor(measured.sum(axis=0), device=device).float()

    def __call__(self, z: Tensor) -> Tensor:
        total = z.new_zeros(len(z), self.markers)
        for columns, shares, groups in self.passes:
            total.index_add_(
                1, columns, self.network.average_mean(z, shares, columns), alpha=groups
            )
        return total.div_(self.counts)
