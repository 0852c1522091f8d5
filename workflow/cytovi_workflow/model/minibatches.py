"""Minibatches in which every cell is as likely as any other, and neighbours share a batch."""

import torch
from torch import Tensor

from cytovi_workflow.model.objective import CellTensors

RUN = 16


def in_runs(x: Tensor) -> Tensor:
    """A minibatch's rows as runs by cells."""
    return x.view(-1, RUN, x.shape[1])


class Minibatches:
    """Runs of `RUN` cells that share batch and covariates, in proportion to the cells there are."""

    def __init__(self, rows: Tensor, cells: CellTensors) -> None:
        # A continuous covariate that differs from cell to cell would leave a run one cell.
        alike = cells.condition if len(cells.conditions) * RUN < len(cells) else cells.stratum
        groups, order = alike[rows].cpu().sort(stable=True)
        sizes = groups.bincount()
        self.rows, self.device = rows.cpu()[order], rows.device
        self.size, self.start = sizes[groups, None], (sizes.cumsum(0) - sizes)[groups, None]

    def draw(self, cells: int) -> Tensor:
        runs, count = max(1, cells // RUN), len(self.rows)
        # Evenly spaced from a random start, which keeps batch norm's statistics steady.
        anchors = torch.arange(0, runs * count, count)
        anchors = (anchors + torch.randint(count, (1,))) // runs
        within = torch.randint(2**62, (runs, RUN)) % self.size[anchors]
        return self.rows[(self.start[anchors] + within).view(-1)].to(self.device)
