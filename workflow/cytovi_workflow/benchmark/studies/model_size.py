"""Does the result depend on the latent and hidden sizes?"""

from collections.abc import Iterator
from itertools import product

import pandas as pd
from anndata import AnnData
from matplotlib.figure import Figure

from cytovi_workflow.benchmark.figures import lines
from cytovi_workflow.benchmark.integration import Row, score_embedding
from cytovi_workflow.benchmark.refit import refit
from cytovi_workflow.config.benchmark import Benchmark
from cytovi_workflow.config.model import Recipe

TITLE = "Robustness to the model's size"
CAPTION = "The model was refitted over a grid of latent and hidden sizes."


def measure(cells: AnnData, recipe: Recipe, settings: Benchmark) -> Iterator[Row]:
    sizes = settings.robustness
    for latent, hidden in product(sizes.latent_sizes, sizes.hidden_sizes):
        model = refit(cells, recipe, recipe.seed, latent=latent, hidden=hidden)
        fit = model.curve.iloc[-1][["elbo", "reconstruction"]].to_dict()
        scores = score_embedding(cells, model.posterior(cells)[0], settings.integration)
        yield {"latent": latent, "hidden": hidden} | fit | scores


def draw(table: pd.DataFrame) -> Figure:
    measures = {"elbo": "Held-out ELBO", "ilisi": "iLISI", "total": "scIB total"}
    return lines(table, "latent", measures, "hidden", xlabel="Latent size")
