"""How does imputation fare as the panels share fewer markers?"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.figure import Figure

from cytovi_workflow.benchmark.figures import lines, titled
from cytovi_workflow.benchmark.hiding import hide_in_half
from cytovi_workflow.benchmark.imputation import fill, score_imputation
from cytovi_workflow.benchmark.inputs import shared_markers
from cytovi_workflow.benchmark.integration import Row
from cytovi_workflow.benchmark.plan import OURS
from cytovi_workflow.config.benchmark import Benchmark
from cytovi_workflow.config.model import Recipe

TITLE = "Robustness to marker dropout"
CAPTION = "A growing random set of shared markers was hidden in half of the cells, and imputed."


def measure(cells: AnnData, recipe: Recipe, settings: Benchmark) -> Iterator[Row]:
    order = np.random.default_rng(recipe.seed).permutation(cells.var_names[shared_markers(cells)])
    counts = np.round(np.multiply(settings.robustness.dropout_shares, len(order))).astype(int)
    for count in np.unique(counts.clip(1, len(order) - 1)):
        hidden = hide_in_half(cells, list(order[:count]), recipe.seed)
        for method in (OURS, "knn"):
            filled = fill(method, cells, [hidden], recipe, recipe.seed)
            for row in score_imputation(cells, hidden, *filled).to_dict("records"):
                yield {"markers_hidden": count, "method": method} | row


def draw(table: pd.DataFrame) -> Figure:
    measures = {"pearson": "Pearson's r", "rmse": "RMSE (share of range)"}
    return lines(titled(table), "markers_hidden", measures, "method", xlabel="Markers hidden")
