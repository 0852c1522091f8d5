"""False discoveries under random groupings of real donors, for every kind of design.

python benchmarks/differential_tests.py CACHE_FOLDER [--groupings 200] [--data krieg_pd1 rapid_gbm]

No public cohort here has visits. A donor's visit is therefore a sixth of its own cells plus a sixth
of a random other donor's, which gives the visits real, uneven noise. Survival times are random.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import spike_ins

from cytovi_workflow.analyses.differential.da_clusters import da_clusters
from cytovi_workflow.analyses.differential.design import designs
from cytovi_workflow.analyses.differential.neighbourhoods import Neighbourhoods
from cytovi_workflow.analyses.differential.regression import false_discovery_rate
from cytovi_workflow.analyses.differential.sample_tests import abundance, state
from cytovi_workflow.analyses.differential.scores import region_scorer
from cytovi_workflow.config.differential import Abundance, Comparison
from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.populations.summary import Summary

FDR, PARTS = 0.05, 6
CHANGE = {"column": "visit", "interaction": {"column": "arm"}}
SURVIVAL = {"time": "time", "event": "event"}
# Donors in each arm, visits, the share of later visits that are missed, and the comparison.
DESIGNS = {
    "3 against 3": ([3, 3], 1, 0, {"column": "arm"}),
    "6 against 6": ([6, 6], 1, 0, {"column": "arm"}),
    "14 against 14": ([14, 14], 1, 0, {"column": "arm", "covariates": "age"}),
    "5 against 20": ([20, 5], 1, 0, {"column": "arm"}),
    "continuous, 16": ([16], 1, 0, {"column": "age", "continuous": True}),
    "paired, 6": ([6], 2, 0, {"column": "visit"}),
    "change between arms, 6 and 6": ([6, 6], 2, 0, CHANGE),
    "three visits, a fifth missed": (
        [7, 7],
        3,
        0.2,
        {"formula": "~ arm * visit", "term": "arm:visit"},
    ),
    "arms, adjusted for visit": ([6, 6], 3, 0.2, {"column": "arm", "covariates": "visit"}),
    "slopes between arms": ([6, 6], 3, 0, {"formula": "~ arm * week", "term": "arm:week"}),
    "survival, 28": ([28], 1, 0, SURVIVAL),
}


def in_parts(cells, rng):
    """A summary with `PARTS` rows per file."""
    part = cells.obs["sample"].cat.codes.to_numpy(int) * PARTS + rng.integers(
        PARTS, size=len(cells)
    )
    cluster = cells.obs["cluster"].to_numpy()
    summary = Summary.empty(part.max() + 1, np.unique(cluster), cells.var_names)
    for row in np.unique(part):
        summary.add(row, cluster[part == row], cells.X[part == row])
    return summary


def cohort(parts, batches, arms, visits, missed, rng):
    """A sheet whose columns mean nothing, and its summary."""
    donors, rows, mixing = rng.permutation(len(batches))[: sum(arms)], [], []
    for donor, arm in zip(donors, np.repeat(range(len(arms)), arms), strict=True):
        about = {"donor": donor, "batch": batches[donor], "panel": "", "arm": arm}
        about |= {"age": rng.normal(), "time": rng.exponential(), "event": int(rng.random() < 0.8)}
        for visit in range(visits):
            if visit and rng.random() < missed:
                continue
            rows.append(about | {"sample": len(rows), "visit": f"v{visit}", "week": visit})
            other = rng.choice(np.flatnonzero(batches == batches[donor]))
            own = [donor * PARTS + visit, other * PARTS + 3 + visit]
            chosen = own if visits > 1 else donor * PARTS + np.arange(PARTS)
            mixing.append(np.isin(range(len(parts.events)), chosen))
    sums = {
        name: np.tensordot(mixing, getattr(parts, name), 1)
        for name in ("events", "counts", "sums", "squares")
    }
    summary = replace(parts, measured=np.ones((len(rows), len(parts.markers)), bool), **sums)
    return pd.DataFrame(rows).astype(str).to_dict("list"), summary


def any_called(tables):
    return (false_discovery_rate(pd.concat(tables, ignore_index=True)["p"]) <= FDR).any()


def null(cells, count, rng):
    parts, batches = (
        in_parts(cells, rng),
        cells.obs.groupby("sample", observed=True)["batch"].first(),
    )
    for name, (*shape, asked) in DESIGNS.items():
        made = 0
        while made < count:
            sheet, summary = cohort(parts, batches.to_numpy(), *shape, rng)
            try:
                found = designs(sheet, Comparison(**asked))
            except WorkflowError:
                continue
            made += 1
            yield {
                "design": name,
                "abundance": any_called(
                    abundance(one, summary.counts, summary.events) for one in found
                ),
                "state": any_called(state(one, summary) for one in found),
            }


def null_of_da_clusters(cells, count, rng):
    file = cells.obs["sample"].cat.codes.to_numpy()
    regions = Neighbourhoods.of_cells(cells.obsm["mean"], file, file.max() + 1, seed=0)
    for _ in range(count):
        design, scorer = (
            spike_ins.random_groups(cells, False, rng).design,
            region_scorer(regions.counts),
        )
        yield any_called([da_clusters([design], regions, scorer, Abundance(permutations=40), 0)[1]])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cache", type=Path)
    parser.add_argument("--groupings", type=int, default=200)
    parser.add_argument("--data", nargs="+", default=["krieg_pd1", "rapid_gbm"])
    parser.add_argument("--da-clusters", type=int, default=0, help="groupings; a second each")
    options = parser.parse_args()
    for data in options.data:
        cells, rng = spike_ins.load(data, options.cache), np.random.default_rng(0)
        rates = (
            pd.DataFrame(null(cells, options.groupings, rng)).groupby("design", sort=False).mean()
        )
        print(f"Share of random groupings of {data} with any discovery at FDR {FDR}\n{rates}\n")
        if options.da_clusters:
            print(
                "DA clusters:", np.mean(list(null_of_da_clusters(cells, options.da_clusters, rng)))
            )
