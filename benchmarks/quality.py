"""Do the defaults beat the peers? Prints a table per part, as means over seeds.

    python benchmarks/quality.py FOLDER [PART ...] [--confirm] [--config EXTRA.yaml]

integration, leak and imputation run the tasks through Snakemake, in FOLDER. replicates and effect
call the same fit directly. The peers' rows are kept in FOLDER/peers and reused: delete it after
changing a peer, a metric or the reading of files.
"""

import argparse
import subprocess
import sys
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import tasks
import yaml
from anndata import AnnData

from cytovi_workflow.benchmark.comparators.base import Integrated, Options
from cytovi_workflow.benchmark.distributions import marker_measures
from cytovi_workflow.benchmark.integration import METHODS, unlabelled
from cytovi_workflow.benchmark.plan import OURS
from cytovi_workflow.config.root import load_config
from cytovi_workflow.simulate.blood import STATE_CHANGE
from cytovi_workflow.simulate.design import crossed_design
from cytovi_workflow.simulate.memory import simulate_cells

SNAKEFILE = Path(__file__).resolve().parents[1] / "Snakefile"
CORRECTIONS = ["uncorrected", OURS, "harmony", "cycombine", "cytonorm"]
IMPUTERS = [OURS, "knn", "cytofmerge", "cycombine", "boosted_trees"]
# Ten types would cost ten refits a seed. These are its three largest, from a centre in every task.
HIPC_REMOVAL = {
    "removed_types": ["CD8 Naive", "CD4 Central Memory", "CD4 Naive"],
    "removed_from": "Stanford",
}


def through_workflow(task: str, table: str, methods: list[str], **benchmark: dict) -> pd.DataFrame:
    """One of the task's tables in results/benchmark, with the peers' rows from an earlier run."""
    kept = given.folder / "peers" / f"{task}-{table}-{given.seeds}.tsv"
    wanted = [OURS] if kept.exists() or given.no_peers else methods
    benchmark |= {"seeds": given.seeds, "cells": 25_000}
    if table == "imputation":
        benchmark["imputation"] = {
            "methods": wanted,
            "hide": list(map(list, tasks.TASKS[task].hide)),
        }
    else:
        benchmark["integration"] = {"methods": wanted}
    config = tasks.write(task, given.folder / task, benchmark=benchmark, **extra)
    target = f"results/benchmark/{table}.tsv"
    command = [sys.executable, "-m", "snakemake", target, "--snakefile", SNAKEFILE]
    command += ["--directory", config.parent, "--configfile", config.resolve()]
    with (log := config.parent / "snakemake.log").open("w") as stream:
        if subprocess.call([*command, "--cores", str(given.cores)], stdout=stream, stderr=stream):
            sys.exit(f"Snakemake failed: see {log}.")
    results = pd.read_csv(config.parent / target, sep="\t").assign(task=task)
    if "status" in results and len(failed := results[results["status"] != "ok"]):
        sys.exit(f"A method failed:\n{failed[['method', 'error']]}")
    if given.no_peers:
        return results
    if kept.exists():
        return pd.concat([results, pd.read_csv(kept, sep="\t")])
    kept.parent.mkdir(exist_ok=True)
    results[results["method"] != OURS].to_csv(kept, sep="\t", index=False)
    return results


def labelled_tasks() -> list[str]:
    return given.tasks or (["hipc_p2", "hipc_p3"] if given.confirm else ["hipc", "deep"])


def integration() -> pd.DataFrame:
    """Target: a total 0.02 above the best peer's, and bio conservation at least uncorrected's."""
    methods = [*CORRECTIONS, "fastmnn"]
    table = pd.concat(through_workflow(task, "integration", methods) for task in labelled_tasks())
    measures = ["total", "bio_conservation", "batch_correction"]
    means = table.groupby(["task", "method"])[measures].mean()
    best = means["total"].mask(means.index.isin([OURS], "method")).groupby("task").max()
    return means.assign(
        total_sd=table.groupby(["task", "method"])["total"].std(),
        over_best_peer=means["total"] - best,
    )


def leak() -> pd.DataFrame:
    """Target: a leak no larger than Harmony's."""
    tables = []
    for task in labelled_tasks():
        study = {"studies": ["removal"]} | (HIPC_REMOVAL if task.startswith("hipc") else {})
        tables.append(through_workflow(task, "robustness_removal", CORRECTIONS, robustness=study))
    means = pd.concat(tables).pivot_table("leak", ["task", "removed"], "method")
    overall = (
        means.groupby("task").mean().assign(removed="(mean)").set_index("removed", append=True)
    )
    return pd.concat([means, overall]).sort_index()


def imputation() -> pd.DataFrame:
    """Targets: the trees' Pearson; coverage 0.85 to 0.95; draws at half of kNN's Wasserstein."""
    table = through_workflow("krieg_other" if given.confirm else "krieg", "imputation", IMPUTERS)
    measures = ["pearson", "rmse", "wasserstein", "wasserstein_draw", "coverage_90"]
    return table.groupby(["task", "method"])[measures].mean()


def corrections(cells: AnnData) -> Iterator[tuple[str, Integrated]]:
    recipe = load_config({"samples": ""} | extra).recipe
    for method, seed in product(CORRECTIONS, range(given.seeds)):
        yield method, METHODS[method].integrate(unlabelled(cells, {}), Options(seed, recipe=recipe))


def replicates() -> pd.DataFrame:
    """cytonorm_ptlg: EMD in s.d. between runs of one control (to shrink) and between controls."""
    cells, rows = tasks.load("ptlg"), []
    batch, control = (cells.obs[column].to_numpy() for column in ("batch", "control"))

    def distance(values: np.ndarray, within: np.ndarray, between: np.ndarray) -> float:
        parts = [(values[within == level], between[within == level]) for level in np.unique(within)]
        return np.mean([marker_measures(own, own, groups)["emd"].mean() for own, groups in parts])

    for method, result in corrections(cells):
        rows.append(
            {
                "method": method,
                "between_replicates": distance(result.after, control, batch),
                "between_controls": distance(result.after, batch, control),
                "spread_ratio": marker_measures(result.before, result.after, batch)[
                    "spread_ratio"
                ].mean(),
            }
        )
    return pd.DataFrame(rows).groupby("method").mean()


def simulated_cohorts() -> Iterator[tuple[str, AnnData]]:
    design = crossed_design(donors=12, batches=3, panels=1)
    cells = simulate_cells(design, events=2000, seed=int(given.confirm))
    yield "balanced", cells

    # Each batch keeps a fifth of one large population, the affected one among them.
    population, batch = cells.obs["population"], cells.obs["batch"]
    large = population.value_counts().drop(STATE_CHANGE[0]).index[:2]
    thinned = batch.astype(str).map(
        dict(zip(batch.cat.categories, [STATE_CHANGE[0], *large], strict=True))
    )
    lucky = np.random.default_rng(0).random(cells.n_obs) < 0.2
    yield "cell types differ", cells[(population.astype(str) != thinned) | lucky].copy()

    # Three of four donors are cases in the first batch, and one of four in the last.
    runs = [f"run{number}" for number in (3, 1, 3, 1, 3, 1, 2, 2, 2, 2, 1, 3)]
    uneven = [one.model_copy(update={"batch": run}) for one, run in zip(design, runs, strict=True)]
    yield "conditions differ", simulate_cells(uneven, events=2000, seed=int(given.confirm))


def effect() -> pd.DataFrame:
    """Simulated. The planted effect in corrected values over that within batches; target 0.9."""
    rows, (population, marker, _) = [], STATE_CHANGE
    for name, cells in simulated_cohorts():
        affected = (cells.obs["population"] == population).to_numpy()
        case = (cells.obs["condition"] == "case").to_numpy()[affected]
        design = np.c_[case, pd.get_dummies(cells.obs["batch"][affected])].astype(float)
        column = cells.var_names.get_loc(marker)
        for method, result in corrections(cells):
            before, after = result.before[affected, column], result.after[affected, column]
            size = np.linalg.lstsq(design, before)[0][0]
            kept = (after[case].mean() - after[~case].mean()) / size
            rows.append({"batches": name, "method": method, "kept": kept})
    return pd.DataFrame(rows).pivot_table("kept", "batches", "method")


PARTS = {part.__name__: part for part in (integration, leak, imputation, replicates, effect)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", choices=list(PARTS))
    parser.add_argument("--confirm", action="store_true", help="the second set of tasks")
    parser.add_argument("--tasks", nargs="+", help="for integration and leak")
    parser.add_argument("--config", type=Path, help="YAML that joins each task's config")
    parser.add_argument("--no-peers", action="store_true", help="in the parts that use Snakemake")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--cores", type=int, default=2)
    given = parser.parse_args()
    extra = yaml.safe_load(given.config.read_text()) if given.config else {}
    for chosen in given.parts or [name for name in PARTS if given.confirm or name != "replicates"]:
        print(
            f"\n{chosen}. {PARTS[chosen].__doc__}\n{PARTS[chosen]().round(3).to_string()}",
            flush=True,
        )
