"""Tests and abundance scores of large simulated cohorts, and expression beside scvi-tools.

python benchmarks/differential_speed.py [--cells 1000000] [--expression-cells 50000]
python benchmarks/differential_speed.py --donors 1000
"""

import argparse
import warnings
from functools import partial
from time import perf_counter

import numpy as np
import pandas as pd

from cytovi_workflow.analyses.differential.da_clusters import da_clusters
from cytovi_workflow.analyses.differential.design import designs
from cytovi_workflow.analyses.differential.expression import differential_expression
from cytovi_workflow.analyses.differential.neighbourhoods import Neighbourhoods
from cytovi_workflow.analyses.differential.results import compare
from cytovi_workflow.analyses.differential.scores import cell_scores, region_scorer
from cytovi_workflow.analyses.differential.stock_score import SampleDensities
from cytovi_workflow.config.differential import Abundance, Comparison, Expression
from cytovi_workflow.config.model import Recipe
from cytovi_workflow.populations.summary import Summary
from cytovi_workflow.simulate.design import crossed_design
from cytovi_workflow.simulate.memory import simulate_cells

SAMPLES = 60
COMPARISONS = {
    "change between arms": (2, {"column": "visit", "interaction": {"column": "arm"}}),
    "arms, adjusted for visit": (3, {"column": "arm", "covariates": "visit"}),
    "survival": (1, {"time": "days", "event": "died", "covariates": "age"}),
    "two groups": (1, {"column": "arm", "covariates": "age"}),
}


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


def many_donors(donors, visits, rng):
    """A sheet with 20 batches, and a summary of 60 populations and 40 markers."""
    donor, visit = np.divmod(np.arange(donors * visits), visits)
    of_donor = {"batch": 20, "arm": 2, "age": 80, "days": 2000, "died": 2}
    sheet = {name: rng.integers(top, size=donors)[donor] for name, top in of_donor.items()}
    sheet |= {"sample": range(len(donor)), "donor": donor, "visit": visit, "panel": ""}
    summary = Summary.empty(len(donor), list(map(str, range(60))), [f"CD{n}" for n in range(40)])
    summary.counts = rng.poisson(rng.lognormal(5, 1, 60) * rng.lognormal(0, 0.3, (len(donor), 60)))
    summary.events, summary.measured[:] = summary.counts.sum(axis=1), True
    means = rng.normal(2, 0.2, summary.sums.shape)
    summary.sums, summary.squares = (summary.counts[..., None] * x for x in (means, means**2 + 0.3))
    return pd.DataFrame(sheet).astype(str).to_dict("list"), summary


def time_donors(donors):
    rng = np.random.default_rng(0)
    for name, (visits, asked) in COMPARISONS.items():
        sheet, summary = many_donors(donors, visits, rng)
        timed(
            f"{name}, {donors} donors",
            partial(compare, sheet, Comparison(**asked), {"cluster": summary}),
        )
    sample = np.repeat(range(donors), 200)
    regions = Neighbourhoods.of_cells(rng.normal(size=(len(sample), 10)), sample, donors, 0)
    found, scorer = designs(sheet, Comparison(column="arm")), region_scorer(regions.counts)
    timed(
        f"abundance scores and DA clusters, {donors} donors",
        lambda: (
            cell_scores(*found, regions, sample),
            da_clusters(found, regions, scorer, Abundance(), 0),
        ),
    )


def time_expression(cells, model):
    """Each population against the rest. Our time includes encoding every cell."""
    from cytovi_workflow.model.stock import stock_model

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
    parser.add_argument("--donors", type=int, help="time only a cohort of this many donors")
    options = parser.parse_args()
    if options.donors:
        raise SystemExit(time_donors(options.donors))
    from cytovi_workflow.model.fit import fit

    warnings.filterwarnings("ignore", module="scvi")
    cohort = simulate_cells(crossed_design(SAMPLES, 3, 1), events=-(-options.cells // SAMPLES))
    drawn = np.random.default_rng(0).permutation(cohort.n_obs)[: options.expression_cells]
    part = cohort[np.sort(drawn)].copy()
    fitted = fit(part, Recipe(scaling={"method": "minmax"}, training={"steps": options.steps}))
    time_scores(cohort, fitted)
    time_expression(part, fitted)
