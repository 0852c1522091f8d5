"""A reference's model, unchanged, behind the curves that bring new batches onto its scale."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from anndata import AnnData
from pydantic import BaseModel

from cytovi_workflow.config.mapping import Mapping
from cytovi_workflow.config.model import Outputs
from cytovi_workflow.core import keys
from cytovi_workflow.model.cohort_model import Block, CohortModel, in_blocks
from cytovi_workflow.model.layout import Layout
from cytovi_workflow.model.scaling import Scaler, scale, unscale
from cytovi_workflow.populations.label_transfer import Labeller, labeller_for
from cytovi_workflow.reference.atlas import Atlas

ADAPTATION = "adaptation.json"


class Curve(BaseModel):
    """Straight between its knots, and on along its first and last piece."""

    source: list[float]
    target: list[float]

    def __call__(self, x: np.ndarray) -> np.ndarray:
        slopes = np.diff(self.target) / np.diff(self.source)
        below, above = np.minimum(x - self.source[0], 0), np.maximum(x - self.source[-1], 0)
        return np.interp(x, self.source, self.target) + slopes[0] * below + slopes[-1] * above

    def inverse(self) -> Self:
        return type(self)(source=self.target, target=self.source)


class Adaptation(BaseModel):
    settings: Mapping
    layout: Layout
    """Of the new samples. The reference's markers come first, then any others."""
    curves: list[dict[int, Curve]]
    """Per group and column, from the batch's values to the reference's corrected ones."""


def along(curves: dict[int, Curve], values: np.ndarray) -> np.ndarray:
    moved = values.astype(np.float32, order="F")
    for column, curve in curves.items():
        moved[:, column] = curve(moved[:, column])
    return np.ascontiguousarray(moved)


class CommonModel(CohortModel):
    """Takes values on the reference's corrected scale, as if from the mean of its batches."""

    @classmethod
    def of(cls, model: CohortModel) -> Self:
        scaler = Scaler(model.inputs.scaler.common[None])
        inputs = replace(model.inputs, scaler=scaler, correction=None)
        return cls(inputs, model.tensors, model.curve, model.imputer)

    @cached_property
    def batches(self) -> np.ndarray:
        return np.zeros(1, dtype=int)

    def blocks(self, values: np.ndarray, obs: pd.DataFrame | None) -> Iterator[Block]:
        given = self.layout.average_condition(np.arange(len(self.layout.groups)))
        return (self._block(rows, 0, given, values) for rows in in_blocks(len(values)))

    def corrected(self, block: Block) -> np.ndarray:
        if (lacking := np.isnan(block.scaled) & self.layout.backbone).any():
            return np.where(lacking, self._common(block.mean), block.scaled)
        return block.scaled

    def _unscaled(self, block: Block, corrected: np.ndarray) -> np.ndarray:
        """Measured values exactly, so that zeros stay zeros."""
        return np.where(np.isnan(block.values), super()._unscaled(block, corrected), block.values)

    def _block_layers(
        self, block: Block, outputs: Outputs, rng: np.random.Generator
    ) -> dict[str, np.ndarray]:
        """A backbone marker that the encoder does not need may be missing; the decoder fills it."""
        layers = super()._block_layers(block, outputs, rng)
        layers.setdefault(keys.IMPUTED_SD, np.zeros_like(block.values))
        if (lacking := np.isnan(block.values) & self.layout.backbone).any():
            mean, knots = layers[keys.CORRECTED], self.inputs.scaler.common
            spread = self.network.decode_sd(block.mean, block.condition)
            low, high = (unscale(scale(mean, knots) + way * spread, knots) for way in (-1, 1))
            filled = {keys.IMPUTED: mean, keys.IMPUTED_SD: (high - low) / 2}
            if outputs.imputed_draw:
                filled[keys.IMPUTED_DRAW] = rng.normal(mean, (high - low) / 2)
            for name, values in filled.items():
                layers[name] = np.where(lacking, values, layers[name])
        return layers


@dataclass(frozen=True)
class MappedModel:
    common: CommonModel
    atlas: Atlas
    adaptation: Adaptation

    @property
    def layout(self) -> Layout:
        return self.adaptation.layout

    def _groups(
        self, values: np.ndarray, obs: pd.DataFrame
    ) -> Iterator[tuple[np.ndarray, dict[int, Curve]]]:
        codes = self.layout.group_codes(obs)
        for code in np.unique(codes):
            yield np.broadcast_to(codes == code, len(values)), self.adaptation.curves[code]

    def on_reference(self, values: np.ndarray, obs: pd.DataFrame) -> np.ndarray:
        """The reference's markers, on the scale of its corrected values."""
        moved = values[:, : len(self.common.layout.markers)].copy()
        for rows, curves in self._groups(values, obs):
            moved[rows] = along(curves, moved[rows])
        return moved

    def express(
        self, values: np.ndarray, obs: pd.DataFrame, outputs: Outputs, seed: int = 0
    ) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """As `CohortModel.express`. Markers that the reference lacks pass through as measured."""
        known, extra = np.hsplit(values, [len(self.common.layout.markers)])
        latent, layers = self.common.express(self.on_reference(values, obs), obs, outputs, seed)
        sd = layers.pop(keys.IMPUTED_SD)
        for name in layers.keys() - {keys.CORRECTED, keys.DENOISED}:
            for rows, curves in self._groups(values, obs):
                if name.startswith(keys.PREDICTIVE):
                    wanted = list(curves)
                else:
                    wanted = [column for column in curves if np.isnan(known[rows, column]).any()]
                back = {column: curves[column].inverse() for column in wanted}
                layers[name][rows] = along(back, layers[name][rows])
            if not name.startswith(keys.PREDICTIVE):
                layers[name] = np.where(np.isnan(known), layers[name], known)
        layers = {name: np.hstack([layer, extra]) for name, layer in layers.items()}
        if not all(self.layout.backbone):
            layers[keys.IMPUTED_SD] = np.hstack([sd, np.zeros_like(extra)])
        return latent, layers

    def labeller(self, cells: AnnData, seed: int) -> Labeller | None:
        """The reference's labels win over the new samples' own, which win over its clusters."""
        if self.atlas.description.label_source != keys.LABEL and keys.LABEL in cells.obs:
            return labeller_for(cells, seed)
        settings = self.adaptation.settings
        return Labeller(
            self.atlas.latent,
            self.atlas.named_labels,
            seed,
            weighted=settings.vote == "weighted",
            unknown_above=settings.unknown_above,
        )


def load_model(folder: Path) -> CohortModel | MappedModel:
    """An analysis's `results/model`, whether it was trained or mapped."""
    model = CohortModel.load(folder)
    if not (folder / ADAPTATION).is_file():
        return model
    adaptation = Adaptation.model_validate_json((folder / ADAPTATION).read_bytes())
    return MappedModel(CommonModel.of(model), Atlas.load(folder), adaptation)
