"""An integration method's cost against the number of cells."""

from collections.abc import Iterator

import numpy as np
from anndata import AnnData

from cytovi_workflow.benchmark.attempt import Attempt
from cytovi_workflow.benchmark.integration import Row, run_method, unlabelled
from cytovi_workflow.benchmark.plan import Run
from cytovi_workflow.config.benchmark import Integration, Runtime
from cytovi_workflow.config.model import Recipe

JITTER = 0.05


def resized(cells: AnnData, count: int, seed: int) -> AnnData:
    """`count` cells. Repeats get noise, as exact copies would be an unfair test of a search."""
    random = np.random.default_rng(seed)
    rows = np.resize(random.permutation(cells.n_obs), count)
    values = cells.X[rows]
    repeats = values[cells.n_obs :]
    noise = random.standard_normal(repeats.shape, np.float32)
    repeats += JITTER * np.nanstd(cells.X, axis=0) * noise
    obs = cells.obs.iloc[rows].reset_index(drop=True).rename(index=str)
    return AnnData(values, obs=obs, var=cells.var)


def curve(
    run: Run, cells: AnnData, sizes: Runtime, settings: Integration, recipe: Recipe, threads: int
) -> Iterator[Row]:
    too_slow = False
    for count in sorted(set(sizes.cells)):
        columns = Attempt(error="skipped, as it ran out of time on fewer cells").columns()
        if not too_slow:
            given, limit = resized(unlabelled(cells, {}), count, run.seed), 60 * sizes.limit_minutes
            outcome = run_method(run, given, settings, recipe, threads, limit)
            too_slow, columns = outcome.timed_out, outcome.columns()
        yield {"method": run.method, "cells": count, "threads": threads} | columns
