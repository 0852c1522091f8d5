"""The model as scvi-tools' own `CYTOVI` object. Importing this takes seconds."""

from anndata import AnnData
from scvi.external import CYTOVI

from cytovi_workflow.config.model import Recipe
from cytovi_workflow.model.cohort_model import CohortModel
from cytovi_workflow.model.inputs import ModelInputs


def untrained(cells: AnnData, inputs: ModelInputs) -> CYTOVI:
    layout, model = inputs.layout, inputs.recipe.model
    own = AnnData(cells.X, obs=cells.obs.copy(), var=cells.var[[]])
    CYTOVI.setup_anndata(own, **inputs.annotate(own))
    encoded = [name for name, seen in zip(layout.markers, layout.encoded, strict=True) if seen]
    return CYTOVI(
        own,
        n_hidden=model.hidden,
        n_latent=model.latent or min(20, max(10, round(len(encoded) / 2))),
        n_layers=model.layers,
        dropout_rate=model.dropout,
        protein_likelihood=model.likelihood,
        encoder_marker_list=None if all(layout.encoded) else encoded,
        prior_mixture=model.prior != "isotropic",
        prior_mixture_k=model.components,
        prior_label_weight=model.label_weight,
        encode_covariates=model.encodes_batch,
    )


def stock_model(cells: AnnData, fitted: CohortModel | None, recipe: Recipe) -> CYTOVI:
    """A `CYTOVI` on a copy of `cells`: with our weights, or else untrained."""
    if fitted is None:
        return untrained(cells, ModelInputs.fit(cells, recipe))
    stock = untrained(cells, fitted.inputs)
    stock.module.load_state_dict(fitted.tensors)
    stock.module.eval()
    stock.is_trained_ = True
    return stock
