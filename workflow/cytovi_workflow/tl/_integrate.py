from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from anndata import AnnData

from cytovi_workflow.core import keys
from cytovi_workflow.core.errors import WorkflowError, some
from cytovi_workflow.pp._cohort import (
    REMEMBERED,
    add_design,
    as_cohort,
    column,
    config_of,
    note_one_batch,
    refuse_raw,
    subsample_of,
    write_back,
)

# torch and scvi-tools take seconds to import, so they wait until a model is needed.
if TYPE_CHECKING:
    from cytovi_workflow.model.cohort_model import CohortModel

Section = Mapping[str, Any] | None


class Model:
    """A fitted model, as :func:`integrate` returns it and as `results/model` stores it."""

    def __init__(self, fitted: "CohortModel") -> None:
        self._fitted = fitted

    def __repr__(self) -> str:
        batches = {group.batch for group in self._fitted.layout.groups}
        return f"CytoVI model (markers: {len(self.markers)}, batches: {len(batches)})"

    @property
    def markers(self) -> list[str]:
        """The markers that it corrects and imputes."""
        return list(self._fitted.layout.markers)

    @property
    def history(self) -> pd.DataFrame:
        """The scores of held-out cells over the course of training."""
        return self._fitted.curve

    def save(self, folder: str | Path) -> None:
        """Write the model into a folder, as plain arrays and JSON."""
        self._fitted.save(Path(folder))

    @classmethod
    def load(cls, folder: str | Path) -> Self:
        """Open a folder that :meth:`save` wrote, or a finished analysis's `results/model`."""
        from cytovi_workflow.reference.mapped import MappedModel, load_model

        if isinstance(fitted := load_model(Path(folder)), MappedModel):
            raise WorkflowError(
                f"{folder} is of an analysis that was mapped onto a reference, and holds a copy of "
                "it. Pass the folder to cw.tl.map_reference."
            )
        return cls(fitted)

    def _cells(self, adata: AnnData, **given: Any) -> AnnData:
        """With the model's markers in its order, and its names for the panels."""
        layout, present = self._fitted.layout, adata.var_names.intersection(self.markers)
        own = as_cohort(adata, afresh=True, markers=list(present) or self.markers, **given)
        values = own.to_df().reindex(columns=self.markers).astype("float32")
        if (lacking := values.loc[:, layout.backbone].isna().any()).any():
            raise WorkflowError(f"The model needs {some(lacking.index[lacking])} in every cell.")
        for name in (*layout.categorical, *layout.continuous):
            column(own, name, "The model's covariate")
        if keys.PANEL not in adata.obs:
            known = {tuple(group.measured): group.panel for group in layout.groups}
            found = values.notna().groupby(own.obs[keys.PANEL], observed=True).any()
            names = {name: known.get(tuple(row), f"new {name}") for name, row in found.iterrows()}
            own.obs[keys.PANEL] = own.obs[keys.PANEL].map(names)
        return AnnData(
            np.ascontiguousarray(values), own.obs, values.columns.to_frame()[[]], own.uns
        )

    def apply(
        self,
        adata: AnnData,
        *,
        batch_key: str | None = None,
        layer: str | None = None,
        outputs: Section = None,
    ) -> None:
        """Add all that :func:`integrate` adds, for any cells of the batches that it has seen.

        For new batches, use :func:`map_reference`.

        Parameters
        ----------
        adata
            Cells with the model's markers, transformed as those that it was fitted to.
        batch_key, layer, outputs
            As for :func:`integrate`.
        """
        fitted, cells = self._fitted, self._cells(adata, batch_key=batch_key, layer=layer)
        wanted = config_of(outputs=outputs).outputs
        layers = fitted.layers(cells, wanted, fitted.inputs.recipe.seed)
        adata.obsm[keys.LATENT], adata.obsm[keys.LATENT_SD] = fitted.posterior(cells)
        adata.layers.pop(keys.IMPUTED_SD, None)
        write_back(adata, cells, layers)
        reliability = fitted.reliability()[keys.RELIABILITY]
        adata.var[keys.RELIABILITY] = reliability.reindex(adata.var_names).to_numpy()

    def to_scvi(self, adata: AnnData) -> Any:
        """The same model as scvi-tools' own `CYTOVI`, set up on a scaled copy of `adata`."""
        from cytovi_workflow.model.stock import stock_model

        return stock_model(self._cells(adata), self._fitted, self._fitted.inputs.recipe)


def integrate(
    adata: AnnData,
    batch_key: str | None = None,
    *,
    sample_key: str | None = None,
    label_key: str | None = None,
    layer: str | None = None,
    markers: Sequence[str] | None = None,
    seed: int = 0,
    preset: str | None = None,
    subsample: Section = None,
    scaling: Section = None,
    model: Section = None,
    training: Section = None,
    outputs: Section = None,
) -> Model:
    """Remove batch effects and impute unmeasured markers, with CytoVI.

    The model is fitted to a subsample that is balanced over samples, and applied to every cell.
    Later calls remember which columns, layer and markers you name here.

    Parameters
    ----------
    adata
        Transformed values, dense or sparse, with NaN where a cell's panel lacks a marker. Columns
        of `obs` named `panel`, `technology`, `anchor` and `condition` count as in a sample sheet.
    batch_key
        The column of `obs` whose effect is removed. Default: `batch`.
    sample_key
        The column of `obs` that names the samples. Default: `sample`, or else the batches.
    label_key
        A column of `obs` with known cell types, blank where there is none. Default: `label`.
    layer
        A layer to use in place of `X`.
    markers
        The channels to model. Default: all but scatter, time, DNA, viability and the like.
    seed
        Seeds every random step.
    preset, subsample, scaling, model, training, outputs
        The config's keys of these names, such as `training={"steps": 500}`.

    Returns
    -------
    Model
        The fitted model. `adata` gains `obsm["X_CytoVI"]`, the layers `corrected` and `imputed`,
        and `var["reliability"]`. Channels that are not modelled keep their values in the layers.

    Examples
    --------
    >>> model = cw.tl.integrate(adata, batch_key="run")
    >>> sc.pp.neighbors(adata, use_rep="X_CytoVI")
    """
    config = config_of(
        seed=seed,
        preset=preset,
        subsample=subsample,
        scaling=scaling,
        model=model,
        training=training,
        outputs=outputs,
    )
    named = {"batch_key": batch_key, "sample_key": sample_key, "label_key": label_key}
    cells = as_cohort(adata, afresh=True, **named, layer=layer, markers=markers)
    refuse_raw(cells)
    note_one_batch(adata, cells)
    for name in config.model.covariates:
        if blank := column(cells, name, "The covariate").isna().sum():
            raise WorkflowError(f"The covariate '{name}' is blank for {blank:,} cells.")
    for name in config.model.continuous_covariates:
        if pd.to_numeric(cells.obs[name].astype(object), errors="coerce").isna().any():
            raise WorkflowError(f"The continuous covariate '{name}' must hold only numbers.")
    add_design(cells)
    from cytovi_workflow.model.fit import fit

    fitted = Model(fit(subsample_of(cells, config.subsample.cells, seed)[1], config.recipe))
    later = {"cells": config.subsample.cells, "encoder_markers": config.model.encoder_markers}
    told = (cells.uns[REMEMBERED] | later).items()
    adata.uns[REMEMBERED] = {name: value for name, value in told if value is not None}
    fitted.apply(adata, outputs=outputs)
    return fitted
