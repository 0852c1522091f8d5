"""Cohorts of real cells with a known fault planted in them, for correction.py and reference.py."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import tasks
from anndata import AnnData, concat

SAMPLES = [f"sample{number:02}" for number in (1, 2, 3, 4, 5, 6, 9, 10, 11, 12, 13, 14)]
EVENTS = 1500
BALANCED, CONFOUNDED = [1, 0] * 6, [1, 1, 1, 1, 1, 0, 1, 0, 0, 0, 0, 0]
tasks.TASKS["deep_planted"] = replace(tasks.TASKS["deep"], cells_per_file=12_000)
tasks.TASKS["hipc_two_centres"] = replace(
    tasks.HIPC, samples="(Stanford|Yale)_P.A", cells_per_file=5000
)
load = cache(tasks.load)


def with_tumour(cells: AnnData, share: float, rng: np.random.Generator) -> AnnData:
    """`share` of the cells are replaced by B cells with less CD45, and with CD8."""
    count = round(share * cells.n_obs)
    b_cells = np.flatnonzero(cells.obs["label"] == "B")
    cells = cells[np.r_[rng.choice(b_cells, count), rng.permutation(cells.n_obs)[count:]]].copy()
    change = pd.Series({"CD45": -1, "CD8": 1.5}).reindex(cells.var_names, fill_value=0).to_numpy()
    cells.X[:count] = (cells.X[:count] + rng.normal(change, 0.05, (count, len(change)))).clip(0)
    cells.obs["label"] = np.where(np.arange(cells.n_obs) < count, "tumour", cells.obs["label"])
    cells.obs_names_make_unique()
    return cells


def patients(cases: list[int], own_batches: bool, tumour: float, seed: int) -> AnnData:
    """Twelve samples of two real batches. Cases have one unit more CCR6 on their CD4 T cells."""
    deep, rng, parts = load("deep_planted"), np.random.default_rng(seed), []
    for name, is_case in zip(SAMPLES, cases, strict=True):
        rows = np.flatnonzero((deep.obs["sample"] == name) & deep.obs["label"].notna())
        own = deep[rng.choice(rows, EVENTS, replace=False)].copy()
        own = with_tumour(own, 0 if parts else tumour, rng)
        own.X[(own.obs["label"] == "CD4 T").to_numpy(), own.var_names.get_loc("CCR6")] += is_case
        own.obs["condition"] = "case" if is_case else "control"
        own.obs["batch"] = name if own_batches else own.obs["batch"].astype(str)
        parts.append(own)
    return concat(parts, index_unique=":", merge="same")


def with_gains(cells: AnnData, sd: float, seed: int) -> AnnData:
    """Counts times a lognormal gain per batch and marker."""
    cells, batch = cells.copy(), cells.obs["batch"].cat.codes.to_numpy()
    gains = np.random.default_rng(seed).lognormal(0, sd, (batch.max() + 1, cells.n_vars))
    cells.X = np.arcsinh(np.sinh(cells.X) * gains[batch]).astype(np.float32)
    return cells
