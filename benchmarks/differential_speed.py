"""Abundance scores for a large simulated cohort, and differential expression beside scvi-tools.

python benchmarks/differential_speed.py [--cells 1000000] [--expression-cells 50000]
"""

import argparse
import warnings
from time import perf_counter

import numpy as np
import pandas as pd

from cytovi_workflow.analyses.differential.design import designs
from cytovi_workflow.analyses.differential.expression import differential_expression
from cytovi_workflow.analyses.differential.neighbourhoods import Neighbourhoods
from cytovi_workflow.analyses.differential.scores import cell_scores
from cytovi_workflow.analyses.differential.stock_score import SampleDensities
from cytovi_workflow.config.differential import Comparison, Expression
from cytovi_workflow.config.model import Recipe
from cytovi_workflow.model.fit import fit
from cytovi_workflow.model.stock import stock_model
from cytovi_workflow.simulate.design import crossed_design
from cytovi_workflow.simulate.memory import simulate_cells

SAMPLES = 60


def timed(name, call):
    start = perf_counter()
    call()
    print(f"{name}: {(seconds := perf_counter() - start):.2f} s", flush=True)
    return seconds


def time_scores(cells, model):
    sample = cells.obs["sample"].cat.codes.to_numpy()
    sheet = cells.obs[["sample", "batch", "panel", "condition"]].groupby(sample).first()
    (design,) = designs(sheet.astype(str).to_dict("list"), Comparison(column="condition"))
    mean, sd = model.posterior(cells)
    size = f"{cells.n_obs:,} cells in {SAMPLES} samples"
    timed(
        f"default score, {size}",
        lambda: cell_scores(design, Neighbourhoods.of_cells(mean, sample, SAMPLES, 0), sample),
    )
    timed(
        f"stock's score, tabulated, {size}",
        lambda: SampleDensities(mean, sd, sample, SAMPLES).scores(design, mean),
    )


def time_expression(cells, model):
    """Each population against the rest. Our time includes encoding every cell."""
    stock = stock_model(cells, model, model.inputs.recipe)
    measured = pd.DataFrame(~np.isnan(cells.X), columns=cells.var_names)
    settings = Expression(column="population")
    ours = timed(
        f"differential expression, {cells.n_obs:,} cells",
        lambda: differential_expression(
            cells.obs, model.posterior(cells), measured, model.decode_common, settings, 0
        ),
    )
    theirs = timed(
        "scvi-tools",
        lambda: stock.differential_expression(groupby="population", silent=True),
    )
    print(f"ratio: {theirs / ours:.0f}x")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, default=1_000_000)
    parser.add_argument("--expression-cells", type=int, default=50_000)
    parser.add_argument("--steps", type=int, help="of training; default: the workflow's")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", module="scvi")
    cohort = simulate_cells(crossed_design(SAMPLES, 3, 1), events=-(-options.cells // SAMPLES))
    drawn = np.random.default_rng(0).permutation(cohort.n_obs)[: options.expression_cells]
    part = cohort[np.sort(drawn)].copy()
    fitted = fit(part, Recipe(scaling={"method": "minmax"}, training={"steps": options.steps}))
    time_scores(cohort, fitted)
    time_expression(part, fitted)
