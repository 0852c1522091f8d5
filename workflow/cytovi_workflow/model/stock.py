"""The model as scvi-tools' own `CYTOVI` object. Importing this takes seconds."""

from anndata import AnnData
from scvi.external import CYTOVI

from cytovi_workflow.config.model import Recipe
from cytovi_workflow.model.cohort_model import CohortModel
from cytovi_workflow.model.inputs import ModelInputs
from cytovi_workflow.model.stock_file import init_arguments, state_dict


def untrained(cells: AnnData, inputs: ModelInputs) -> CYTOVI:
    own = AnnData(cells.X, obs=cells.obs.copy(), var=cells.var[[]])
    CYTOVI.setup_anndata(own, **inputs.annotate(own))
    named, passed = init_arguments(inputs)
    return CYTOVI(own, **named, **passed)


def stock_model(cells: AnnData, fitted: CohortModel | None, recipe: Recipe) -> CYTOVI:
    """A `CYTOVI` on a copy of `cells`: with our weights, or else untrained."""
    if fitted is None:
        return untrained(cells, ModelInputs.fit(cells, recipe))
    stock = untrained(cells, fitted.inputs)
    stock.module.load_state_dict(state_dict(fitted))
    stock.module.eval()
    stock.is_trained_ = True
    return stock
