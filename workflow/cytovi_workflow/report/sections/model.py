"""The model as it was really fitted: its methods, its settings and its training curve."""

import json
from collections.abc import Iterator
from itertools import compress
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from cytovi_workflow.config.model import Recipe
from cytovi_workflow.core.errors import some
from cytovi_workflow.model.layout import Layout
from cytovi_workflow.report.section import Section
from cytovi_workflow.report.sections.cohort import counted
from cytovi_workflow.report.style import OKABE_ITO, panels

CYTOVI = (
    "Ingelfinger et al. CytoVI: deep generative modeling of antibody-based single cell data. "
    "Nat Methods. doi:10.1038/s41592-026-03224-5."
)
SCVI_TOOLS = (
    "Gayoso A et al. A Python library for probabilistic analysis of single-cell omics data. "
    "Nat Biotechnol 40, 163-166 (2022)."
)
SCALINGS = {
    "quantile": "between their 0.1% and 99.9% quantiles",
    "minmax": "between their minimum and maximum",
    "zscore": "to z-scores",
    "rank": "to ranks",
}
PRIORS = {
    "mixture": "a Gaussian mixture",
    "isotropic": "an isotropic",
    "labels": "a label-informed",
}
IMPUTERS = {
    "head": "by a neural network from the latent, the shared markers and the batch",
    "decoder": "as the decoder's mean over posterior draws",
}
CURVES = {"elbo": "ELBO", "reconstruction": "Reconstruction loss", "kl": "KL divergence"}


def read_description(model: Path) -> tuple[Recipe, Layout]:
    description = json.loads((model / "model.json").read_bytes())
    return Recipe.model_validate(description["recipe"]), Layout(**description["layout"])


def training_curves(curve: pd.DataFrame) -> Figure:
    figure, grid = panels(len(CURVES), size=(3, 2.2))
    for axes, (column, title) in zip(grid, CURVES.items(), strict=True):
        axes.plot(curve["step"], curve[column], ".-", color=OKABE_ITO[0], lw=1, ms=3)
        axes.set(title=title, xlabel="step", xlim=(0, None))
        axes.locator_params(nbins=4)
    grid[0].set_ylabel("nats per cell")
    return figure


def _penalties(recipe: Recipe, layout: Layout) -> Iterator[str]:
    """Only those that had something to act on."""
    training = recipe.training
    mixed, weight = training.adversary, training.adversary_weight
    if mixed != "none" and weight and layout.level_of_groups(mixed).any():
        yield f"An adversarial classifier of {mixed} was trained with it (weight {weight:g})."
    added = []
    if training.rigidity:
        added.append(
            f"keeps the distances between one batch's cells (weight {training.rigidity:g})"
        )
    batches = len(layout.groups) > 1 and recipe.model.correction == "decoder"
    if training.alignment and (batches or layout.categorical):
        aligned = "batches" if batches else "the covariates' levels"
        added.append(f"aligns {aligned} within each cell state (weight {training.alignment:g})")
    if added:
        yield f"Beyond the published loss, it had a penalty that {' and one that '.join(added)}."


def describe_training(section: Section, model: Path, cells: int, latent: int) -> None:
    recipe, layout = read_description(model)
    settings, training = recipe.model, recipe.training
    curve = pd.read_csv(model / "training.tsv", sep="\t")
    pooled = settings.correction == "curves" and recipe.scaling.by == "technology"
    apart = "after correction" if pooled and len(layout.groups) > 1 else f"per {recipe.scaling.by}"
    section.method(f"Markers were scaled {SCALINGS[recipe.scaling.method]}, {apart}.")
    given = ", ".join(["batch", "panel", *settings.covariates])
    section.method(
        f"A CytoVI model was fitted to {cells:,} cells.",
        CYTOVI,
        SCVI_TOOLS,
    )
    section.method(
        f"It encoded {counted(sum(layout.encoded), 'marker')} into "
        f"{counted(latent, 'latent dimension')}, with {counted(settings.layers, 'hidden layer')} "
        f"of {settings.hidden} units, {PRIORS[settings.prior]} prior and a "
        f"{settings.likelihood.title()} likelihood; the "
        f"{'encoder and decoder were' if settings.encodes_batch else 'decoder was'} conditioned on "
        f"{' and '.join(given.rsplit(', ', 1))}."
    )
    section.method(
        f"It was trained for {curve['step'].iloc[-1]:,} steps (peak learning rate "
        f"{training.learning_rate:g}, KL weight {training.kl_weight:g}, seed {recipe.seed})."
    )
    for sentence in _penalties(recipe, layout):
        section.method(sentence)
    section.note(
        f"Training took {curve['seconds'].iloc[-1]:.0f} s and reached an evidence lower bound "
        f"(ELBO) of {curve['elbo'].iloc[-1]:.2f} per held-out cell."
    )
    section.figure(
        "training",
        training_curves(curve),
        curve,
        "Training, scored on held-out cells. The ELBO should rise and level off.",
    )
    flat = pd.json_normalize(recipe.model_dump()).iloc[0]
    values = ["automatic" if value is None else str(value) for value in flat]
    table = pd.DataFrame({"key": flat.index, "value": values})
    section.table("settings", table, "The settings of the fit.")


def describe_expression(section: Section, model: Path) -> None:
    recipe, layout = read_description(model)
    if len(layout.groups) > 1 or recipe.model.covariates:
        removed = "batch" if recipe.model.correction == "decoder" else "covariates"
        if recipe.model.correction == "curves" and len(layout.groups) > 1:
            section.method(
                "Batches were corrected before encoding, by a monotone curve per batch and marker "
                "that robustly matched the quantiles of shared cell states, and then by a shrunken "
                "shift per cell state."
            )
        if recipe.model.decodes_effects:
            section.method(
                "Corrected expression includes the difference between the model's decoding without "
                f"{removed} and its decoding with the cell's own."
            )
        if kept := list(compress(layout.markers, np.greater(layout.backbone, layout.encoded))):
            section.method(
                f"Shared markers kept from the encoder were not corrected: {some(kept, 10)}."
            )
    if not all(layout.backbone):
        section.method(f"Unmeasured markers were imputed {IMPUTERS[recipe.model.imputer]}.")
