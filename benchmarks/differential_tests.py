"""False discoveries under random groupings of real donors, and power on planted changes.

python benchmarks/differential_tests.py CACHE_FOLDER [--groupings 200] [--da-clusters 100]
"""

import argparse
from contextlib import suppress
from functools import partial
from itertools import islice, product
from pathlib import Path

import numpy as np
import pandas as pd
import spike_ins

from cytovi_workflow.analyses.differential.da_clusters import da_clusters
from cytovi_workflow.analyses.differential.neighbourhoods import Neighbourhoods
from cytovi_workflow.analyses.differential.regression import false_discovery_rate
from cytovi_workflow.analyses.differential.sample_tests import abundance, state_table
from cytovi_workflow.analyses.differential.scores import region_scores
from cytovi_workflow.config.differential import Abundance
from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.populations.summary import Summary

FDR = 0.05


def groupings(cells, paired, donors, rng):
    """Random groupings without end, less those that the workflow would refuse."""
    while True:
        draw = spike_ins.random_groups(cells, paired, rng, donors)
        with suppress(WorkflowError):
            yield draw, draw.design


def called(table, column="p"):
    return false_discovery_rate(table[column]) <= FDR


def null(cells, count, da_count, rng):
    file, cluster = cells.obs["sample"].cat.codes.to_numpy(), cells.obs["cluster"].to_numpy()
    summary = Summary.empty(file.max() + 1, np.unique(cluster), cells.var_names)
    summary.measured[:] = True
    for row in np.unique(file):
        summary.add(row, cluster[file == row], cells.X[file == row])
    regions = Neighbourhoods.of_cells(cells.obsm["mean"], file, file.max() + 1, seed=0)
    scorer = partial(region_scores, counts=regions.counts)
    for donors in (30, 12, 6):
        for number, (draw, design) in enumerate(
            islice(groupings(cells, False, donors, rng), count)
        ):
            table = abundance(design, summary.counts, summary.events)
            row = {
                "donors": donors,
                "abundance": called(table).any(),
                "Mann-Whitney": called(table, "p_mannwhitney").any(),
                "state": called(state_table(design, summary)).any(),
            }
            if donors == 30 and number < da_count:
                asked = draw.sheet, spike_ins.COMPARISON, regions, scorer
                clusters, table = da_clusters(*asked, Abundance(permutations=40), seed=0)
                naive = abundance(design, clusters.counts, summary.events)
                row["DA clusters"] = called(table).any()
                row["DA clusters, naive"] = called(naive, "p_mannwhitney").any()
            yield row


def power(cells, count, rng):
    populations = cells.obs["population"].to_numpy()
    total = populations.max() + 1
    for paired, fold in product([False, True], [2, 5]):
        for number, (draw, design) in enumerate(islice(groupings(cells, paired, None, rng), count)):
            size = spike_ins.SIZES[number % len(spike_ins.SIZES)]
            target = spike_ins.pick(populations, size, rng)
            draw = spike_ins.spike(draw, populations == target, size, fold ** (-1) ** number, rng)
            counts = np.zeros((len(draw.sheet["sample"]), total))
            np.add.at(counts, (draw.sample, populations[draw.rows]), 1)
            table = abundance(design, counts, counts.sum(axis=1))
            yield {
                "paired": paired,
                "fold": fold,
                "abundance": called(table)[target],
                "Mann-Whitney": called(table, "p_mannwhitney")[target],
            }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cache", type=Path)
    parser.add_argument("--groupings", type=int, default=200)
    parser.add_argument("--spike-ins", type=int, default=50)
    parser.add_argument("--da-clusters", type=int, default=0, help="groupings; a second each")
    options = parser.parse_args()
    rng = np.random.default_rng(0)
    krieg = spike_ins.load("krieg_pd1", options.cache)
    rates = pd.DataFrame(null(krieg, options.groupings, options.da_clusters, rng)).astype(float)
    print(f"Share of random groupings of krieg_pd1 with any discovery at FDR {FDR}")
    print(rates.groupby("donors").mean().round(3).to_string(), end="\n\n")
    for name in ("krieg_pd1", "hipc_tcell"):
        found = pd.DataFrame(power(spike_ins.load(name, options.cache), options.spike_ins, rng))
        print(f"Share of planted changes found in {name}")
        print(found.groupby(["paired", "fold"]).mean().round(2), end="\n\n")
