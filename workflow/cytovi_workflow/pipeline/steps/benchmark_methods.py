"""Run some integration methods, and score them."""

import json
from dataclasses import replace
from pathlib import Path

from anndata import read_h5ad

from cytovi_workflow.benchmark.inputs import benchmark_rows
from cytovi_workflow.benchmark.integration import run_method, table_row, unlabelled
from cytovi_workflow.benchmark.plan import OURS, Run
from cytovi_workflow.benchmark.scores import share_compiled_code
from cytovi_workflow.config.benchmark import Integration
from cytovi_workflow.config.model import Recipe


def run(
    subsample: Path,
    rows: Path,
    runs: list[Run],
    settings: Integration,
    recipe: Recipe,
    covariate: dict[str, str],
    total: int,
    seed: int,
    threads: int,
) -> None:
    share_compiled_code()
    everything = read_h5ad(subsample)
    chosen = benchmark_rows(everything.obs, total, seed)
    cells, outcomes = everything[chosen].copy(), []
    for one in runs:
        # A refit learns from the whole subsample, and CytoNorm needs all its control cells.
        given = everything if one.method in (OURS, "cytonorm") else cells
        outcome = run_method(one, unlabelled(given, covariate), settings, recipe, threads)
        if outcome.result and given is everything:
            outcome = replace(outcome, result=outcome.result[chosen])
        outcomes.append((one, outcome, given.n_obs))
    scored = [
        table_row(one, outcome, cells, settings) | {"cells_fitted": fitted}
        for one, outcome, fitted in outcomes
    ]
    rows.write_text(json.dumps(scored))
