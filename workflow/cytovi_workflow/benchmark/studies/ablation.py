"""Which shared markers does the result lean on?"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.figure import Figure

from cytovi_workflow.benchmark.figures import heatmap
from cytovi_workflow.benchmark.inputs import find_markers, shared_markers
from cytovi_workflow.benchmark.integration import Row
from cytovi_workflow.benchmark.refit import refit
from cytovi_workflow.config.benchmark import Benchmark
from cytovi_workflow.config.model import Outputs, Recipe
from cytovi_workflow.core import keys

TITLE = "Robustness to the loss of a backbone marker"
CAPTION = (
    "Shared markers were left out one at a time and the model refitted. Drift is the mean squared "
    "change of the imputed values (denoised values, if none is imputed) over their variance."
)
BASELINE = "none, new seed"


def measure(cells: AnnData, recipe: Recipe, settings: Benchmark) -> Iterator[Row]:
    shared = list(cells.var_names[shared_markers(cells)])
    imputes = len(shared) < cells.n_vars

    def estimates(given: AnnData, seed: int) -> pd.DataFrame:
        layers = refit(given, recipe, seed).layers(given, Outputs(denoised=True), seed)
        values = layers[keys.IMPUTED if imputes else keys.DENOISED]
        table = pd.DataFrame(values, columns=given.var_names)
        return table.where(np.isnan(given.X)) if imputes else table

    named = settings.robustness.ablated_markers
    ablated = find_markers(named, shared, "benchmark.robustness.ablated_markers") or shared
    full = estimates(cells, recipe.seed)
    for name in [BASELINE, *ablated]:
        seed = recipe.seed + (name == BASELINE)
        without = estimates(cells[:, cells.var_names != name].copy(), seed)
        drift = (without - full).pow(2).mean() / full.var()
        for marker, value in drift.dropna().items():
            yield {"left_out": name, "marker": marker, "drift": value}


def draw(table: pd.DataFrame) -> Figure:
    figure = heatmap(table, "left_out", "marker", "drift", "Drift")
    figure.axes[0].set(xlabel="Estimated marker", ylabel="Left out")
    return figure
