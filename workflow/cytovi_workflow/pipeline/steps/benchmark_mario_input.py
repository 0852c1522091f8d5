"""Write the benchmark's cells in a form that MARIO's old environment can read."""

from pathlib import Path

import numpy as np

from cytovi_workflow.benchmark.comparators.base import Options, peer_input
from cytovi_workflow.benchmark.inputs import codes, read_cells
from cytovi_workflow.config.model import Scaling
from cytovi_workflow.core import keys


def run(subsample: Path, arrays: Path, scaling: Scaling | None, total: int, seed: int) -> None:
    cells = read_cells(subsample, total, seed)
    values = peer_input(cells, Options(scaling=scaling))
    np.savez(arrays, values=values, batch=codes(cells.obs[keys.BATCH]))
