"""How do integration and imputation fare as the panels share fewer markers?"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.figure import Figure

from cytovi_workflow.benchmark.figures import SCIB_MEASURES, lines, titled
from cytovi_workflow.benchmark.hiding import hide_in_half, masked
from cytovi_workflow.benchmark.imputation import fill, score_imputation
from cytovi_workflow.benchmark.inputs import shared_markers
from cytovi_workflow.benchmark.integration import Row, each_method, score_embedding
from cytovi_workflow.config.benchmark import Benchmark
from cytovi_workflow.config.model import Outputs, Recipe
from cytovi_workflow.core import keys

TITLE = "Robustness to marker dropout"
CAPTION = (
    "A growing random set of shared markers was hidden in half of the cells. Each method was run "
    "on what remained and scored with scib-metrics; CytoVI and kNN also imputed the hidden values."
)


def measure(cells: AnnData, recipe: Recipe, settings: Benchmark) -> Iterator[Row]:
    order = np.random.default_rng(recipe.seed).permutation(cells.var_names[shared_markers(cells)])
    counts = np.round(np.multiply(settings.robustness.dropout_shares, len(order))).astype(int)
    for count in np.unique([0, *counts.clip(1, len(order) - 2)]):
        hidden = hide_in_half(cells, list(order[:count]), recipe.seed)
        given, rows, imputed = masked(cells, hidden), {}, {}
        for method, result in each_method(given, recipe, settings, Outputs()):
            rows[method] = score_embedding(given, result.embedding, settings.integration)
            if count and result.layers:
                imputed[method] = result.layers[keys.IMPUTED]
        if count:
            imputed["knn"] = fill("knn", cells, [hidden], recipe, recipe.seed).predicted
        for method, values in imputed.items():
            means = score_imputation(cells, hidden, values).loc[:, "pearson":"positivity_f1"].mean()
            rows[method] = rows.get(method, {}) | means.to_dict()
        yield from ({"markers_hidden": count, "method": name} | row for name, row in rows.items())


def draw(table: pd.DataFrame) -> Figure:
    measures = SCIB_MEASURES | {"pearson": "Imputation: Pearson's r"}
    return lines(titled(table), "markers_hidden", measures, "method", xlabel="Markers hidden")
