"""Which methods see through added noise?"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.figure import Figure

from cytovi_workflow.benchmark.comparators.base import Integrated
from cytovi_workflow.benchmark.figures import SCIB_MEASURES, lines, titled
from cytovi_workflow.benchmark.inputs import shared_markers
from cytovi_workflow.benchmark.integration import Row, each_method, score_embedding
from cytovi_workflow.config.benchmark import Benchmark
from cytovi_workflow.config.model import Outputs, Recipe
from cytovi_workflow.core import keys
from cytovi_workflow.core.neighbours import NeighbourIndex

TITLE = "Robustness to noise"
CAPTION = (
    "Gaussian noise was added to every value, and each method was run again and scored with "
    "scib-metrics. Its values (CytoVI's denoised ones) and neighbours are compared with its own "
    "without noise."
)
NEIGHBOURS = 30


def _view(result: Integrated, shared: np.ndarray) -> tuple[pd.DataFrame, np.ndarray]:
    """A method's values, and each cell's neighbours."""
    values = result.layers[keys.DENOISED][:, shared] if result.layers else result.after
    around = NeighbourIndex(result.embedding, exact=True).search_own(NEIGHBOURS)[1]
    return pd.DataFrame(values), around


def measure(cells: AnnData, recipe: Recipe, settings: Benchmark) -> Iterator[Row]:
    noise = np.random.default_rng(recipe.seed).normal(0, np.nanstd(cells.X, axis=0), cells.shape)
    clean: dict[str, tuple[pd.DataFrame, np.ndarray]] = {}
    for level in [0, *settings.robustness.noise_levels]:
        noisy = AnnData(np.float32(cells.X + level * noise), obs=cells.obs, var=cells.var)
        for method, result in each_method(noisy, recipe, settings, Outputs(denoised=True)):
            values, around = _view(result, shared_markers(cells))
            clean_values, clean_around = clean.setdefault(method, (values, around))
            yield {
                "noise_sd": level,
                "method": method,
                "pearson": values.corrwith(clean_values).mean(),
                "neighbours_kept": (around[:, None] == clean_around[..., None]).any(axis=2).mean(),
            } | score_embedding(noisy, result.embedding, settings.integration)


def draw(table: pd.DataFrame) -> Figure:
    own = {"pearson": "Pearson's r, mean of markers", "neighbours_kept": "Neighbours kept"}
    return lines(
        titled(table), "noise_sd", SCIB_MEASURES | own, "method", xlabel="Noise (marker s.d.)"
    )
