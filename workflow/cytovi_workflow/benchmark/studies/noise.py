"""Does the model see through added noise?"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.figure import Figure

from cytovi_workflow.benchmark.figures import lines, titled
from cytovi_workflow.benchmark.inputs import shared_values
from cytovi_workflow.benchmark.integration import Row
from cytovi_workflow.benchmark.plan import OURS
from cytovi_workflow.benchmark.refit import refit
from cytovi_workflow.config.benchmark import Benchmark
from cytovi_workflow.config.model import Outputs, Recipe
from cytovi_workflow.core import keys
from cytovi_workflow.core.neighbours import NeighbourIndex

TITLE = "Robustness to noise"
CAPTION = (
    "Gaussian noise was added to every value and the model refitted. Its denoised values and "
    "latent neighbours, and the noisy data's own, are compared with those without noise."
)
NEIGHBOURS = 30


def _views(cells: AnnData, recipe: Recipe) -> dict[str, tuple[pd.DataFrame, np.ndarray]]:
    """Per method, its values and each cell's neighbours."""
    latent, layers = refit(cells, recipe, recipe.seed).express(
        cells.X, cells.obs, Outputs(denoised=True)
    )
    views = {OURS: (layers[keys.DENOISED], latent), "uncorrected": (cells.X, shared_values(cells))}
    return {
        method: (pd.DataFrame(values), NeighbourIndex(points, exact=True).search_own(NEIGHBOURS)[1])
        for method, (values, points) in views.items()
    }


def measure(cells: AnnData, recipe: Recipe, settings: Benchmark) -> Iterator[Row]:
    clean = _views(cells, recipe)
    noise = np.random.default_rng(recipe.seed).normal(0, np.nanstd(cells.X, axis=0), cells.shape)
    for level in settings.robustness.noise_levels:
        noisy = AnnData(np.float32(cells.X + level * noise), obs=cells.obs, var=cells.var)
        for method, (values, around) in _views(noisy, recipe).items():
            clean_values, clean_around = clean[method]
            yield {
                "noise_sd": level,
                "method": method,
                "pearson": values.corrwith(clean_values).mean(),
                "neighbours_kept": (around[:, None] == clean_around[..., None]).any(axis=2).mean(),
            }


def draw(table: pd.DataFrame) -> Figure:
    measures = {"pearson": "Pearson's r, mean of markers", "neighbours_kept": "Neighbours kept"}
    return lines(titled(table), "noise_sd", measures, "method", xlabel="Noise (marker s.d.)")
