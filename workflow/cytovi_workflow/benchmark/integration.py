"""The integration methods, and how one run of one becomes a row of the table."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from anndata import AnnData

from cytovi_workflow.benchmark.attempt import Attempt, attempt
from cytovi_workflow.benchmark.comparators import (
    cycombine,
    cytonorm,
    cytovi,
    harmony,
    mnn,
    stock_cytovi,
    uncorrected,
)
from cytovi_workflow.benchmark.comparators.base import COVARIATE, Integrated, Options
from cytovi_workflow.benchmark.distributions import marker_measures
from cytovi_workflow.benchmark.inputs import (
    codes,
    even_draw,
    labelled_rows,
    shared_markers,
    shared_values,
)
from cytovi_workflow.benchmark.plan import OURS, Run
from cytovi_workflow.benchmark.scores import score
from cytovi_workflow.config.benchmark import Benchmark, Integration
from cytovi_workflow.config.model import Outputs, Recipe
from cytovi_workflow.core import keys

Row = dict[str, Any]


class Method(NamedTuple):
    integrate: Callable[[AnnData, Options], Integrated]
    libraries: tuple[str, ...] = ()
    """Imported before the clock starts."""


METHODS = {
    "uncorrected": Method(uncorrected.integrate),
    "cytovi": Method(cytovi.integrate, ("cytovi_workflow.benchmark.refit",)),
    "harmony": Method(harmony.integrate, ("harmonypy",)),
    "cycombine": Method(cycombine.integrate),
    "cytonorm": Method(cytonorm.integrate),
    "fastmnn": Method(mnn.integrate, ("scranpy",)),
    "stock_cytovi": Method(stock_cytovi.integrate, ("scvi",)),
}


def unlabelled(cells: AnnData, covariate: dict[str, str]) -> AnnData:
    """The cells as a method gets them: without labels, and with cyCombine's covariate."""
    obs = cells.obs.drop(columns=keys.LABEL, errors="ignore")
    if covariate:
        obs[COVARIATE] = obs[keys.SAMPLE].astype(str).map(covariate)
    return AnnData(cells.X, obs=obs, var=cells.var)


def run_method(
    run: Run,
    cells: AnnData,
    settings: Integration,
    recipe: Recipe,
    threads: int,
    limit_seconds: int = 0,
) -> Attempt[Integrated]:
    method = METHODS[run.method]
    options = Options(run.seed, threads, run.scaling, recipe, settings)
    work = partial(method.integrate, cells, options)
    return attempt(work, method.libraries, threads, limit_seconds)


def each_method(
    cells: AnnData, recipe: Recipe, settings: Benchmark, outputs: Outputs
) -> Iterator[tuple[str, Integrated]]:
    """For a study: each chosen method but MARIO. With one batch, the peers have nothing to do."""
    options = Options(recipe.seed, recipe=recipe, settings=settings.integration, outputs=outputs)
    chosen = [str(name) for name in settings.integration.methods if name in METHODS]
    has_batches = cells.obs[keys.BATCH].nunique() > 1
    for name in chosen if chosen and has_batches else ["uncorrected", OURS]:
        yield name, METHODS[name].integrate(unlabelled(cells, {}), options)


def read_mario(path: Path) -> Attempt[Integrated]:
    if not path.stat().st_size:
        return Attempt(error="crashed, or its interpreter was not found")
    with np.load(path) as stored:
        if "error" in stored:
            return Attempt(error=str(stored["error"]))
        costs = float(stored["seconds"]), float(stored["peak_mb"])
        return Attempt(Integrated(stored["embedding"], matched=float(stored["matched"])), *costs)


def score_embedding(cells: AnnData, embedding: np.ndarray, settings: Integration) -> Row:
    """The scIB metrics, on the same cells for every method. One batch has none."""
    batch, labelled = codes(cells.obs[keys.BATCH]), labelled_rows(cells.obs)
    if not batch.any():
        return {}
    if not np.isfinite(embedding).all():
        raise ValueError("some of its values are not numbers")
    rows = labelled if len(labelled) else np.arange(cells.n_obs)
    rows = rows[even_draw(batch[rows], settings.scored_cells, seed=0)]
    labels = codes(cells.obs[keys.LABEL])[rows] if len(labelled) else None
    metrics = score(embedding[rows], shared_values(cells)[rows], batch[rows], labels)
    return metrics | {"cells_scored": len(rows)}


def table_row(run: Run, outcome: Attempt[Integrated], cells: AnnData, settings: Integration) -> Row:
    """The run's metrics. `markers` holds its rows of the per-marker table."""
    row: Row = {"method": run.method, "scaling": run.scaling_name, "seed": run.seed}
    if (result := outcome.result) is None:
        return row | outcome.columns()
    try:
        row |= score_embedding(cells, result.embedding, settings)
    except ValueError as error:
        return row | replace(outcome, error=f"its result cannot be scored: {error}").columns()
    row["share_embedded"] = result.matched
    if result.before is not None and result.after is not None:
        markers = marker_measures(result.before, result.after, codes(cells.obs[keys.BATCH]))
        row |= markers.mean().to_dict()
        markers.insert(0, "marker", cells.var_names[shared_markers(cells)])
        row["markers"] = markers.to_dict("records")
    return row | outcome.columns()
