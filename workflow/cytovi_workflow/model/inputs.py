"""An AnnData of transformed values, as the model's inputs."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import torch
from anndata import AnnData

from cytovi_workflow.config.model import Recipe
from cytovi_workflow.core import keys
from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.model.correction.correction import Correction
from cytovi_workflow.model.layout import Layout
from cytovi_workflow.model.objective import CellTensors
from cytovi_workflow.model.scaling import Scaler

# Beta's density is zero or infinite at exactly 0 and 1.
BETA_MARGIN = 1e-3
PRIOR_LABEL = "prior_label"


@dataclass(frozen=True)
class ModelInputs:
    """All that stands between transformed values and the network."""

    recipe: Recipe
    layout: Layout
    scaler: Scaler
    correction: Correction | None = None
    """Without one, the network sees measured values and the decoder corrects them."""

    @classmethod
    def fit(cls, cells: AnnData, recipe: Recipe) -> Self:
        layout = Layout.of(cells, recipe.model)
        # Rare cells added on top of the uniform draw would drag the quantiles outwards.
        typical = ~cells.obs.get(keys.TOP_UP, pd.Series(False, cells.obs_names)).to_numpy()
        groups, values = layout.group_codes(cells.obs)[typical], cells.X[typical]
        apart = [layout.level_of_groups(column) for column in (keys.TECHNOLOGY, recipe.scaling.by)]
        pools, correction = np.unique(np.stack(apart), axis=1, return_inverse=True)[1], None
        if recipe.model.correction == "curves":
            correction = Correction.fit(cells, layout, recipe.seed)
            values = correction.of_groups(values, groups).evened
            if recipe.scaling.by == keys.TECHNOLOGY:
                # The curves have put the technologies on one scale.
                pools = np.zeros_like(pools)
        scaler = Scaler.fit(values, groups, pools, recipe.scaling.method)
        return cls(recipe, layout, scaler, correction)

    def values(self, cells: AnnData) -> np.ndarray:
        """The cells' X, once it is known to fit the model."""
        if list(cells.var_names) != self.layout.markers:
            raise WorkflowError(f"The model's markers are {', '.join(self.layout.markers)}.")
        return np.asarray(cells.X, dtype=np.float32)

    def in_support(self, scaled: np.ndarray) -> np.ndarray:
        if self.recipe.model.likelihood == "beta":
            return scaled.clip(BETA_MARGIN, 1 - BETA_MARGIN)
        return scaled

    def scaled(self, cells: AnnData) -> np.ndarray:
        """What the model sees: NaN where not measured."""
        groups, values = self.layout.group_codes(cells.obs), self.values(cells)
        if self.correction:
            values = np.where(self.layout.measured[groups], values, np.nan)
            values = self.correction.of_groups(values, groups).evened
        return self.in_support(self.scaler.scale(values, groups))

    def tensors(self, cells: AnnData, device: torch.device) -> CellTensors:
        def put(array: np.ndarray) -> torch.Tensor:
            return torch.as_tensor(array, device=device)

        layout, scaled = self.layout, self.scaled(cells)
        measured = ~np.isnan(scaled)
        conditions, condition = layout.conditions(cells.obs)
        levels = np.unique(conditions[:, len(layout.continuous) :], axis=0, return_inverse=True)[1]
        boost = None
        if layout.labels:
            is_label = layout.label_codes(cells.obs)[:, None] == np.arange(len(layout.labels))
            boost = put(is_label).float() * self.recipe.model.label_weight
        return CellTensors(
            values=put(np.where(measured, scaled, np.float32(0.5))),
            measured=None if measured.all() else put(measured).float(),
            encoded=None if all(layout.encoded) else put(np.flatnonzero(layout.encoded)),
            conditions=put(conditions),
            condition=put(condition),
            group=put(layout.group_codes(cells.obs)),
            stratum=put(levels[condition]),
            label_boost=boost,
        )

    def annotate(self, cells: AnnData) -> dict[str, object]:
        """Add the layers and columns that `CYTOVI` reads. Returns `setup_anndata`'s arguments."""
        layout, obs, scaled = self.layout, cells.obs, self.scaled(cells)
        cells.layers[keys.MEASURED] = (~np.isnan(scaled)).astype(np.int8)
        cells.layers[keys.SCALED] = np.nan_to_num(scaled)
        names = [
            f"{code}: {group.batch}, {group.panel}" for code, group in enumerate(layout.groups)
        ]
        obs[keys.DECODER_BATCH] = pd.Categorical.from_codes(layout.group_codes(obs), names)
        for name, levels in layout.categorical.items():
            obs[name] = pd.Categorical(obs[name].astype(str), levels)
        continuous = {f"{name}_scaled": x for name, x in layout.standardised(obs).items()}
        for name, values in continuous.items():
            obs[name] = values
        if layout.labels:
            # scvi-tools wants a label on every cell. The latent does not depend on it.
            codes = layout.label_codes(obs)
            if keys.PREDICTED_LABEL in obs:
                predicted = layout.label_codes(
                    obs[[keys.PREDICTED_LABEL]].set_axis([keys.LABEL], axis=1)
                )
                codes = np.where(codes < 0, predicted, codes)
            obs[PRIOR_LABEL] = pd.Categorical.from_codes(codes.clip(0), layout.labels)
        return {
            "layer": keys.SCALED,
            "batch_key": keys.DECODER_BATCH,
            "labels_key": PRIOR_LABEL if layout.labels else None,
            "sample_key": keys.SAMPLE if keys.SAMPLE in obs else None,
            "categorical_covariate_keys": list(layout.categorical) or None,
            "continuous_covariate_keys": list(continuous) or None,
            "nan_layer": None if all(layout.backbone) else keys.MEASURED,
        }
