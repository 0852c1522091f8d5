"""Fit the model again, for a benchmark. Importing this takes seconds."""

from typing import Any

from anndata import AnnData

from cytovi_workflow.benchmark.inputs import shared_markers
from cytovi_workflow.config.model import Recipe
from cytovi_workflow.core.markers import marker_key
from cytovi_workflow.model.cohort_model import CohortModel
from cytovi_workflow.model.fit import fit


def refit(cells: AnnData, recipe: Recipe, seed: int, **model: Any) -> CohortModel:
    """The recipe with another seed, and other `model` keys, on cells that may lack markers."""
    if recipe.model.encoder_markers:
        shared = set(map(marker_key, cells.var_names[shared_markers(cells)]))
        kept = [name for name in recipe.model.encoder_markers if marker_key(name) in shared]
        model["encoder_markers"] = kept or None
    changed = recipe.model_dump()
    changed["model"] |= model
    # A job has no GPU if only the values, such as a failed stain's, showed the need to refit.
    if recipe.training.device == "cuda":
        changed["training"]["device"] = "auto"
    return fit(cells, Recipe.model_validate(changed | {"seed": seed}))
