"""An AnnData of transformed values, as the model's inputs."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from anndata import AnnData

from cytovi_workflow.config.model import Recipe
from cytovi_workflow.core import keys
from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.model.correction.correction import Correction
from cytovi_workflow.model.layout import Layout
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

    @property
    def latent_size(self) -> int:
        return self.recipe.model.latent or min(20, max(10, round(sum(self.layout.encoded) / 2)))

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

    def annotate(self, cells: AnnData) -> dict[str, Any]:
        """Add the layers and columns that `CYTOVI` reads. Returns `setup_anndata`'s arguments."""
        layout, obs, scaled = self.layout, cells.obs, self.scaled(cells)
        cells.layers[keys.MEASURED] = (~np.isnan(scaled)).astype(np.int8)
        cells.layers[keys.SCALED] = np.nan_to_num(scaled)
        groups = layout.group_codes(obs)
        obs[keys.DECODER_BATCH] = pd.Categorical.from_codes(groups, layout.group_names)
        for name, levels in layout.categorical.items():
            obs[name] = pd.Categorical(obs[name].astype(str), levels)
        for name, values in layout.standardised(obs).items():
            obs[f"{name}_scaled"] = values
        if layout.labels:
            # scvi-tools wants a label on every cell. The latent does not depend on it.
            codes = layout.label_codes(obs)
            if keys.PREDICTED_LABEL in obs:
                predicted = layout.label_codes(
                    obs[[keys.PREDICTED_LABEL]].set_axis([keys.LABEL], axis=1)
                )
                codes = np.where(codes < 0, predicted, codes)
            obs[PRIOR_LABEL] = pd.Categorical.from_codes(codes.clip(0), layout.labels)
        return self.setup_arguments(obs)

    def setup_arguments(self, obs: pd.DataFrame) -> dict[str, Any]:
        layout = self.layout
        return {
            "layer": keys.SCALED,
            "batch_key": keys.DECODER_BATCH,
            "labels_key": PRIOR_LABEL if layout.labels else None,
            "sample_key": keys.SAMPLE if keys.SAMPLE in obs else None,
            "categorical_covariate_keys": list(layout.categorical) or None,
            "continuous_covariate_keys": [f"{name}_scaled" for name in layout.continuous] or None,
            "nan_layer": None if all(layout.backbone) else keys.MEASURED,
        }
