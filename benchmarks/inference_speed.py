"""Latent plus corrected expression: our one pass against stock's default calls, on one model.

python benchmarks/inference_speed.py hipc deep krieg
"""

import sys
import time

import torch
from training_speed import load

from cytovi_workflow.config.model import Outputs, Recipe, Training
from cytovi_workflow.model.fit import fit
from cytovi_workflow.model.stock import stock_model

if __name__ == "__main__":
    torch.set_num_threads(1)
    for task in sys.argv[1:]:
        cells, recipe = load(task), Recipe(training=Training(steps=200, device="cpu"))
        ours = fit(cells, recipe)
        stock = stock_model(cells, ours, recipe)
        start = time.perf_counter()
        stock.get_latent_representation()
        stock.get_normalized_expression()
        middle = time.perf_counter()
        ours.express(cells.X, cells.obs, Outputs())
        theirs, own = middle - start, time.perf_counter() - middle
        print(
            f"{task}, {cells.n_obs} cells: {theirs:.2f} s against {own:.3f} s, {theirs / own:.0f}x"
        )
