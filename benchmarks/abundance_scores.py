"""How well abundance scores find planted populations, and whether they leak a cell's own group.

python benchmarks/abundance_scores.py CACHE_FOLDER [--draws 10]
"""

import argparse
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import spike_ins
from sklearn.metrics import roc_auc_score

from cytovi_workflow.analyses.differential.neighbourhoods import Neighbourhoods
from cytovi_workflow.analyses.differential.scores import cell_scores
from cytovi_workflow.analyses.differential.stock_score import SampleDensities

JUDGED_CELLS = 5000


def scorers(cells, draw, judged):
    """Both scores of the `judged` cells, as functions of a design."""
    mean, sd = cells.obsm["mean"][draw.rows], cells.obsm["sd"][draw.rows]
    samples = len(draw.sheet["sample"])
    regions = Neighbourhoods.of_cells(mean, draw.sample, samples, seed=0)
    densities = SampleDensities(mean, sd, draw.sample, samples)
    return {
        "neighbours": lambda design: cell_scores(design, regions, draw.sample)[judged],
        "stock": partial(densities.ratio, log_density=densities.log_density(mean[judged])),
    }


def aucs(scores, design, truth):
    return {name: roc_auc_score(truth, score(design)) for name, score in scores.items()}


def measure(name, cache, draws):
    cells, rng = spike_ins.load(name, cache), np.random.default_rng(0)
    populations = cells.obs["population"].to_numpy()
    for paired, fold, number in product([True, False], [0.2, 5], range(draws)):
        size = spike_ins.SIZES[number % len(spike_ins.SIZES)]
        member = populations == spike_ins.pick(populations, size, rng)
        draw = spike_ins.spike(spike_ins.random_groups(cells, paired, rng), member, size, fold, rng)
        task = f"{'paired' if paired else 'unpaired'}, {'enriched' if fold > 1 else 'depleted'}"
        member = member[draw.rows]
        sides = [np.flatnonzero(side) for side in (member, ~member)]
        judged = np.concatenate([rng.permutation(side)[:JUDGED_CELLS] for side in sides])
        found = aucs(scorers(cells, draw, judged), draw.design, member[judged] == (fold > 1))
        yield {"data": name, "task": task, "size": size} | found
    groupings = [spike_ins.random_groups(cells, False, rng) for _ in range(10 * draws)]
    judged = rng.permutation(cells.n_obs)[: 2 * JUDGED_CELLS]
    scores = scorers(cells, groupings[0], judged)
    for draw in groupings:
        found = aucs(scores, draw.design, draw.in_test[judged])
        yield {"data": name, "task": "own random group"} | found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cache", type=Path)
    parser.add_argument("--draws", type=int, default=10)
    parser.add_argument("--data", nargs="+", default=["krieg_pd1", "hipc_tcell"])
    options = parser.parse_args()
    table = pd.DataFrame(
        row for name in options.data for row in measure(name, options.cache, options.draws)
    )
    scores = ["neighbours", "stock"]
    print(table.groupby(["data", "task"])[scores].mean().round(3), end="\n\n")
    paired = table[table["task"].str.startswith("paired")]
    print(paired.groupby("size")[scores].mean().round(3), end="\n\n")
    print("All paired draws:", paired[scores].mean().round(3).to_dict())
