"""From transformed cells to a fitted model."""

from pathlib import Path

from anndata import AnnData

from cytovi_workflow.config.model import Recipe
from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.model.cohort_model import CohortModel
from cytovi_workflow.model.correction.signal import without_failed_stains
from cytovi_workflow.model.device import choose_device, reproducible
from cytovi_workflow.model.imputer_training import with_imputer
from cytovi_workflow.model.inputs import ModelInputs
from cytovi_workflow.model.objective import CellTensors
from cytovi_workflow.model.training import train

FEWEST_CELLS = 100


def fit(cells: AnnData, recipe: Recipe, checkpoint: Path | None = None) -> CohortModel:
    """Fit scaling, CytoVI and the imputer.

    Parameters
    ----------
    cells
        Transformed values in `X`, NaN where not measured. `obs` may have `batch`, `panel`,
        `technology`, `label` and the recipe's covariates.
    checkpoint
        A file in which to keep progress, and from which an interrupted fit resumes.
    """
    if cells.n_obs < FEWEST_CELLS:
        raise WorkflowError(f"{cells.n_obs} cells are too few to fit; {FEWEST_CELLS} are needed.")
    cells = without_failed_stains(cells, recipe.model, recipe.seed)
    device = choose_device(recipe.training.device)
    with reproducible(recipe.seed):
        inputs = ModelInputs.fit(cells, recipe)
        tensors, curve = train(CellTensors.of(cells, inputs, device), inputs, checkpoint)
        return with_imputer(CohortModel(inputs, tensors, curve), cells, device)
