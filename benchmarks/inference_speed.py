"""Latent plus corrected expression: our one pass against stock's default calls, on one model.

python benchmarks/inference_speed.py hipc deep krieg

Then the cost of one event, in a simulated cohort like that of scale.py. All in CPU time.
"""

import sys
import time

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from training_speed import load

from cytovi_workflow.config.model import Outputs, Recipe, Training
from cytovi_workflow.model.fit import fit
from cytovi_workflow.model.stock import stock_model
from cytovi_workflow.simulate.design import crossed_design
from cytovi_workflow.simulate.memory import simulate_cells

if __name__ == "__main__":
    torch.set_num_threads(1)
    threadpool_limits(1)
    for task in sys.argv[1:]:
        cells, recipe = load(task), Recipe(training=Training(steps=200, device="cpu"))
        ours = fit(cells, recipe)
        stock = stock_model(cells, ours, recipe)
        start = time.process_time()
        stock.get_latent_representation()
        stock.get_normalized_expression()
        middle = time.process_time()
        ours.express(cells.X, cells.obs, Outputs())
        theirs, own = middle - start, time.process_time() - middle
        print(
            f"{task}, {cells.n_obs} cells: {theirs:.2f} s against {own:.3f} s, {theirs / own:.0f}x"
        )
    cells = simulate_cells(crossed_design(20, 10, 2), events=1000, markers=40, backbone=24)
    ours, events = fit(cells, Recipe()), np.tile(cells.X[:1000], (32, 1))
    start = time.process_time()
    for _ in range(30):
        ours.express(events, cells.obs[:1], Outputs())
    each = (time.process_time() - start) / (30 * len(events))
    print(f"40 markers in 2 panels and 10 batches: {1e6 * each:.2f} microseconds an event")
