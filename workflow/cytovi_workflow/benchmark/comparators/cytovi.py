"""This workflow's model, fitted afresh."""

from dataclasses import replace

import numpy as np
from anndata import AnnData

from cytovi_workflow.benchmark.comparators.base import Integrated, Options
from cytovi_workflow.benchmark.inputs import shared_markers
from cytovi_workflow.core import keys


def as_integrated(cells: AnnData, latent: np.ndarray, corrected: np.ndarray) -> Integrated:
    shared = shared_markers(cells)
    return Integrated(latent, before=cells.X[:, shared], after=corrected[:, shared])


def integrate(cells: AnnData, options: Options) -> Integrated:
    from cytovi_workflow.benchmark.refit import refit

    recipe = options.recipe.model_copy(
        update={"scaling": options.scaling or options.recipe.scaling}
    )
    latent, layers = refit(cells, recipe, options.seed).express(
        cells.X, cells.obs, options.outputs, options.seed
    )
    return replace(as_integrated(cells, latent, layers[keys.CORRECTED]), layers=layers)
