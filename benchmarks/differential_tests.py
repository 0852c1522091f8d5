"""False discoveries under random groupings of real donors, for every kind of design.

python benchmarks/differential_tests.py ANALYSIS_FOLDER [--groupings 200] [--da-clusters 30]

The folder holds a finished analysis with a file a donor, such as that of krieg_pd1 or rapid_gbm.
No public cohort here has visits. A donor's visit is therefore a sixth of its own cells plus a sixth
of a random other donor's, which gives the visits real, uneven noise. Survival times are random.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import spike_ins

import cytovi_workflow as cw
from cytovi_workflow.analyses.differential.da_clusters import da_clusters
from cytovi_workflow.analyses.differential.neighbourhoods import Neighbourhoods
from cytovi_workflow.analyses.differential.results import Tests
from cytovi_workflow.analyses.differential.scores import region_scorer
from cytovi_workflow.config.differential import Abundance, Comparison
from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.pp._summaries import summarised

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
    """Each level's summary, with `PARTS` rows per file."""
    split, file = cells.copy(), cells.obs["sample"].cat.codes.to_numpy(int)
    part = rng.permutation(len(file)) % PARTS
    split.obs["sample"] = (file * PARTS + part).astype(str)
    sheet, summaries = summarised(split, None)
    return np.array(sheet["sample"], int), summaries


def cohort(parts, batches, arms, visits, missed, rng):
    """A sheet whose columns mean nothing, and its summaries."""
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
            mixing.append(np.isin(parts[0], chosen))
    summaries = {}
    for level, one in parts[1].items():
        names = ["events", "counts", "sums", "squares"]
        sums = {name: np.tensordot(mixing, getattr(one, name), 1) for name in names}
        summaries[level] = replace(one, measured=one.measured[[0] * len(rows)], **sums)
    return pd.DataFrame(rows).astype(str).to_dict("list"), summaries


def null(parts, batches, shape, asked, count, rng):
    """Per grouping, whether a table of any level has a discovery."""
    while count:
        sheet, summaries = cohort(parts, batches, *shape, rng)
        try:
            tests = Tests(sheet, Comparison(**asked), summaries)
        except WorkflowError:
            continue
        count, tests.overall = count - 1, None
        yield [(tests.distinct(one)["fdr"] <= FDR).any() for one in (tests.shares, tests.states)]


def null_of_da_clusters(cells, count, rng):
    file = cells.obs["sample"].cat.codes.to_numpy()
    regions = Neighbourhoods.of_cells(cells.obsm["X_CytoVI"], file, file.max() + 1, seed=0)
    for _ in range(count):
        design, scorer = (
            spike_ins.random_groups(cells, False, rng).design,
            region_scorer(regions.counts),
        )
        table = da_clusters([design], regions, scorer, Abundance(permutations=40), 0)[1]
        yield (table["fdr"] <= FDR).any()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("analysis", type=Path)
    parser.add_argument("--groupings", type=int, default=200)
    parser.add_argument("--designs", nargs="*", choices=DESIGNS, default=list(DESIGNS))
    parser.add_argument("--da-clusters", type=int, default=0, help="groupings; a second each")
    options = parser.parse_args()
    cells = cw.io.read_results(options.analysis, samples="all")
    parts = in_parts(cells, np.random.default_rng(0))
    batches = cells.obs.groupby("sample", observed=True)["batch"].first().to_numpy()
    print(f"Share of random groupings with any discovery at FDR {FDR}: abundance, state")
    for name in options.designs:
        (*shape, asked), rng = DESIGNS[name], np.random.default_rng(0)
        rates = np.mean(list(null(parts, batches, shape, asked, options.groupings, rng)), axis=0)
        print(f"{name}: {rates[0]:.3f}, {rates[1]:.3f}", flush=True)
    if options.da_clusters:
        found = null_of_da_clusters(cells, options.da_clusters, np.random.default_rng(0))
        print(f"DA clusters: {np.mean(list(found)):.3f}")
