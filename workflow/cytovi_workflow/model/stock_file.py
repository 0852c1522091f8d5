"""`model.pt`, the file that `CYTOVI.load` opens, written without importing scvi-tools.

That import takes longer than training does. A test compares this file with `CYTOVI.save`'s.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from anndata import AnnData

from cytovi_workflow.core import keys
from cytovi_workflow.model.cohort_model import CohortModel
from cytovi_workflow.model.inputs import ModelInputs

# The release whose format this is. Later ones open it.
SCVI_VERSION = "1.5.3"


def init_arguments(inputs: ModelInputs) -> tuple[dict[str, Any], dict[str, Any]]:
    """Those that `CYTOVI` names, and those that it passes on to its module."""
    layout, model = inputs.layout, inputs.recipe.model
    encoded = [name for name, seen in zip(layout.markers, layout.encoded, strict=True) if seen]
    named = {
        "n_hidden": model.hidden,
        "n_latent": inputs.latent_size,
        "n_layers": model.layers,
        "dropout_rate": model.dropout,
        "protein_likelihood": model.likelihood,
        "latent_distribution": "normal",
        "encode_backbone_only": None,
        "encoder_marker_list": None if all(layout.encoded) else encoded,
        "prior_mixture": model.prior != "isotropic",
        "prior_mixture_k": model.components or inputs.latent_size,
    }
    passed = {"prior_label_weight": model.label_weight, "encode_covariates": model.encodes_batch}
    return named, passed


def state_dict(fitted: CohortModel) -> dict[str, torch.Tensor]:
    return {name: torch.tensor(array) for name, array in fitted.tensors.items()}


def _names(names: Iterable[Any]) -> np.ndarray:
    return np.array(list(names), dtype=object)


def _field(place: str, key: str, state: dict[str, Any], **summary: int) -> dict[str, Any]:
    where = {"attr_name": place, "attr_key": key} if state else {}
    return {"data_registry": where, "state_registry": state, "summary_stats": summary}


def _fields(cells: AnnData, inputs: ModelInputs, setup: dict[str, Any]) -> dict[str, Any]:
    """What `CYTOVI.setup_anndata` records."""
    layout, (count, size) = inputs.layout, cells.shape
    matrix = {"n_obs": count, "n_vars": size, "column_names": _names(layout.markers)}
    fields = {"X": _field("layers", setup["layer"], matrix, n_vars=size, n_cells=count)}
    if setup["nan_layer"]:
        fields["nan_layer"] = _field("layers", setup["nan_layer"], matrix, n_nan_layer=size)
    samples = (
        cells.obs[keys.SAMPLE].astype("category").cat.categories if setup["sample_key"] else []
    )
    for name, column, levels in [
        ("batch", setup["batch_key"], layout.group_names),
        ("labels", setup["labels_key"], layout.labels),
        ("sample_id", setup["sample_key"], samples),
    ]:
        own, mapping = f"_scvi_{name}", _names(levels) if column else np.zeros(1, dtype=int)
        state: dict[str, Any] = {"categorical_mapping": mapping, "original_key": column or own}
        fields[name] = _field("obs", own, state, **{f"n_{name}": len(mapping)})
    categorical, continuous = layout.categorical, setup["continuous_covariate_keys"] or []
    levels_of: dict[str, Any] = {
        "mappings": {name: _names(levels) for name, levels in categorical.items()},
        "field_keys": list(categorical),
        "n_cats_per_key": list(map(len, categorical.values())),
    }
    for name, number, state in [
        ("extra_categorical_covs", len(categorical), levels_of),
        ("extra_continuous_covs", len(continuous), {"columns": _names(continuous)}),
    ]:
        summary = {f"n_{name}": number}
        fields[name] = _field("obsm", f"_scvi_{name}", state if number else {}, **summary)
    return fields


def write_stock_file(folder: Path, fitted: CohortModel, cells: AnnData) -> None:
    """`cells` are those that the model was fitted on."""
    inputs = fitted.inputs
    setup, (named, passed) = inputs.setup_arguments(cells.obs), init_arguments(inputs)
    attributes = {
        "init_params_": {"non_kwargs": named, "kwargs": {"model_kwargs": passed}},
        "is_trained_": True,
        "registry_": {
            "scvi_version": SCVI_VERSION,
            "model_name": "CYTOVI",
            "setup_method_name": "setup_anndata",
            "setup_args": setup,
            "field_registries": _fields(cells, inputs, setup),
        },
    }
    stored = {"model_state_dict": state_dict(fitted), "var_names": _names(inputs.layout.markers)}
    torch.save(stored | {"attr_dict": attributes}, folder / "model.pt")
