"""Hide measured markers, and compare what the model and other methods make of them."""

from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from cytovi_workflow.benchmark.attempt import attempt
from cytovi_workflow.benchmark.hiding import splits
from cytovi_workflow.benchmark.inputs import read_cells, shared_markers
from cytovi_workflow.benchmark.plan import OURS
from cytovi_workflow.config.benchmark import Imputation
from cytovi_workflow.config.model import Recipe
from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.report.section import Section
from cytovi_workflow.sheets.tables import write_table

FIRST_COLUMNS = ["method", "marker", "seed"]
NOTHING = "it imputed no value of a hidden marker"


def _compare(
    cells: AnnData,
    masks: list[np.ndarray],
    settings: Imputation,
    recipe: Recipe,
    seeds: int,
    report: Section,
) -> pd.DataFrame:
    # Imported here, so that a cohort with nothing to impute does not wait for scikit-learn.
    from cytovi_workflow.benchmark import imputation
    from cytovi_workflow.benchmark.imputation_report import describe

    hidden, tables, bins = np.any(masks, axis=0), [], None
    thresholds = imputation.positivity_thresholds(cells, hidden)
    for method, seed in product(settings.methods, range(recipe.seed, recipe.seed + seeds)):
        work = partial(imputation.fill, method, cells, masks, recipe, seed)
        outcome = attempt(work, ["cytovi_workflow.benchmark.refit"] if method == OURS else [])
        scores = pd.DataFrame({"marker": cells.var_names[hidden.any(axis=0)]})
        if filled := outcome.result:
            scores = imputation.score_imputation(cells, hidden, *filled, thresholds)
            if filled.sd is not None and bins is None:
                bins = imputation.uncertainty_against_error(
                    cells, hidden, filled.predicted, filled.sd
                )
        scores = scores.assign(method=method, seed=seed, **outcome.columns())
        if filled:
            scores.loc[scores["cells_scored"] == 0, ["status", "error"]] = "failed", NOTHING
        tables.append(scores)
    columns = dict.fromkeys([*FIRST_COLUMNS, *max((own.columns for own in tables), key=len)])
    table = pd.concat(tables, ignore_index=True)[list(columns)]
    describe(report, table, bins, settings.split, list(cells.var_names[~shared_markers(cells)]))
    return table


def run(
    subsample: Path,
    table: Path,
    section: Path,
    settings: Imputation,
    recipe: Recipe,
    total: int,
    seeds: int,
) -> None:
    cells = read_cells(subsample, total, recipe.seed)
    asked, results = settings.enabled or settings.hide, pd.DataFrame(columns=FIRST_COLUMNS)
    with Section(section, "How good is imputation?") as report:
        try:
            if not asked and shared_markers(cells).all():
                raise WorkflowError("Every sample has every marker, so nothing is imputed.")
            masks = splits(cells, settings, recipe.seed)
        except WorkflowError as reason:
            if asked:
                raise
            report.note(f"The imputation benchmark was skipped. {reason}")
        else:
            results = _compare(cells, masks, settings, recipe, seeds, report)
    write_table(results, table)
