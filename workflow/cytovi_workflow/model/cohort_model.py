"""A fitted model, and what it gives for any cells: in NumPy, and safe to share between threads."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.random import Generator

from cytovi_workflow.config.model import Outputs
from cytovi_workflow.core import keys
from cytovi_workflow.core.neighbours import rows_by_code
from cytovi_workflow.model import draws, storage
from cytovi_workflow.model.common import CommonDecoder
from cytovi_workflow.model.correction.correction import BLOCK, Corrected
from cytovi_workflow.model.correction.shifts import shifted
from cytovi_workflow.model.imputer import Head
from cytovi_workflow.model.inputs import ModelInputs
from cytovi_workflow.model.layout import Layout
from cytovi_workflow.model.network import ENCODER, MEAN, Columns, FittedNetwork
from cytovi_workflow.model.scaling import scale, unscale

DECODER_DRAWS = 10
Arrays = dict[str, np.ndarray]


class Block(NamedTuple):
    """Encoded cells that share batch, panel and covariates. Arrays lie marker by marker."""

    rows: np.ndarray | slice
    group: int
    condition: np.ndarray
    values: np.ndarray
    levelled: Corrected
    """`values` after the inputs' correction, if there is one."""
    scaled: np.ndarray
    hidden: np.ndarray
    """The encoder's last hidden layer."""
    mean: np.ndarray


def in_blocks(count: int) -> list[slice]:
    """At least one, so that no cells still give every layer."""
    return [slice(start, start + BLOCK) for start in range(0, max(1, count), BLOCK)]


@dataclass
class CohortModel:
    inputs: ModelInputs
    tensors: Arrays
    """`CytoVAE`'s state dict."""
    curve: pd.DataFrame
    imputer: Arrays = field(default_factory=dict)

    def save(self, folder: Path) -> None:
        """Write plain tensors and JSON, which open without running any code."""
        storage.write(
            folder, self.inputs, self.curve, {"vae": self.tensors, "imputer": self.imputer}
        )

    @classmethod
    def load(cls, folder: Path | str) -> Self:
        inputs, curve, tensors = storage.read(Path(folder))
        return cls(inputs, tensors["vae"], curve, tensors["imputer"])

    @property
    def layout(self) -> Layout:
        return self.inputs.layout

    @cached_property
    def network(self) -> FittedNetwork:
        return FittedNetwork(self.tensors, self.inputs.recipe.model.likelihood)

    @cached_property
    def _common(self) -> CommonDecoder:
        return CommonDecoder(self.network, self.layout)

    @cached_property
    def _head(self) -> Head | None:
        return Head(self.imputer) if "first" in self.imputer else None

    @cached_property
    def _measured(self) -> np.ndarray:
        return self.layout.measured

    @cached_property
    def gaps(self) -> np.ndarray:
        """The markers outside the backbone."""
        return np.flatnonzero(~np.array(self.layout.backbone))

    @cached_property
    def batches(self) -> np.ndarray:
        """Each group's batch as the imputer numbers them; 0 where there is only one."""
        codes = self.layout.level_of_groups(keys.BATCH)
        return codes + 1 if codes.any() else codes

    @cached_property
    def _floor(self) -> np.ndarray:
        """Per marker: 0 if it was only ever counted, since no imputed count may be negative."""
        counted = self.inputs.correction.curves.counted if self.inputs.correction else False
        return np.where((counted | ~self._measured).all(axis=0), 0, -np.inf).astype(np.float32)

    def blocks(self, values: np.ndarray, obs: pd.DataFrame) -> Iterator[Block]:
        """`obs` has a row per cell, or one row for all of them."""
        groups, (conditions, condition) = self.layout.group_codes(obs), self.layout.conditions(obs)
        for code, alike in rows_by_code(condition):
            for part in in_blocks(len(values) if len(obs) == 1 else len(alike)):
                rows = part if len(obs) == 1 else alike[part]
                yield self._block(rows, int(groups[alike[0]]), conditions[code], values)

    def _block(
        self, rows: np.ndarray | slice, group: int, condition: np.ndarray, values: np.ndarray
    ) -> Block:
        correction, values = self.inputs.correction, values[rows].astype(np.float32, order="F")
        if correction:
            # A failed stain still has values in the sample's file.
            values[:, ~self._measured[group]] = np.nan
        levelled = correction(values, group) if correction else Corrected(values, values)
        scaled = scale(levelled.evened, self.inputs.scaler.knots[group])
        seen = self.inputs.in_support(scaled[:, self.layout.encoded])
        hidden = self.network.hidden(ENCODER, seen, condition)
        mean = self.network.head(MEAN, hidden)
        return Block(rows, group, condition, values, levelled, scaled, hidden, mean)

    def scaled(self, cells: AnnData) -> np.ndarray:
        return self.inputs.scaled(cells)

    def _sd(self, block: Block) -> np.ndarray:
        return np.sqrt(self.network.variance(block.hidden))

    def _latent_draws(self, block: Block, count: int, rng: Generator) -> Iterator[np.ndarray]:
        sd = self._sd(block)
        for _ in range(count):
            yield block.mean + sd * rng.standard_normal(sd.T.shape, dtype=np.float32).T

    def posterior(self, cells: AnnData) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's latent mean and standard deviation."""
        mean, sd = np.empty((2, cells.n_obs, len(self.tensors[f"{MEAN}.bias"])), dtype=np.float32)
        for block in self.blocks(self.inputs.values(cells), cells.obs):
            mean[block.rows], sd[block.rows] = block.mean, self._sd(block)
        return mean, sd

    def decode_common(self, z: np.ndarray) -> np.ndarray:
        """The decoder's mean without batch, on the model's scale."""
        decoded = np.empty((len(z), len(self.layout.markers)), dtype=np.float32)
        for rows in in_blocks(len(z)):
            decoded[rows] = self._common(z[rows].astype(np.float32))
        return decoded

    def corrected(self, block: Block) -> np.ndarray:
        """Scaled. The decoder removes the effects that the inputs' correction has not."""
        if not self.inputs.recipe.model.decodes_effects:
            return block.scaled
        if self.inputs.correction:
            average = self.layout.average_condition([block.group])
            common = self.network.decode_mean(block.mean, average)
        else:
            common = self._common(block.mean)
        shift = common - self.network.decode_mean(block.mean, block.condition)
        # The latent says nothing of a marker that was kept from the encoder, so the decoder would
        # take one patient's biology there (a light-chain clone, say) for a batch effect.
        shift[:, np.greater(self.layout.backbone, self.layout.encoded)] = 0
        return block.scaled + shift

    def _unscaled(self, block: Block, corrected: np.ndarray) -> np.ndarray:
        """Corrected values on X's scale."""
        correction, knots = self.inputs.correction, self.inputs.scaler.common
        if not correction:
            return unscale(corrected, knots)
        if not self.inputs.recipe.model.decodes_effects:
            return block.levelled.values.copy("K")
        moves = unscale(corrected, knots) - unscale(block.scaled, knots)
        return shifted(block.levelled.values, moves, correction.curves.counted[block.group])

    def features(self, block: Block, corrected: np.ndarray) -> np.ndarray:
        """What the imputer sees."""
        return np.hstack([corrected[:, self.layout.backbone], block.mean])

    def predict_gaps(
        self, block: Block, corrected: np.ndarray, columns: Columns, rng: Generator
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """Scaled mean and deviation of some gaps: first corrected, last as in the block's batch."""
        if self._head:
            batches = sorted({0, int(self.batches[block.group])})
            return self._head.predict(self.features(block, corrected), batches, columns)
        latents = self._latent_draws(block, DECODER_DRAWS, rng)
        decoded = np.stack([self._common(z)[:, self.gaps[columns]] for z in latents])
        return [(decoded.mean(axis=0), decoded.std(axis=0, ddof=1))]

    def reliability(self) -> pd.DataFrame:
        """Per marker, Pearson's r between imputed and measured values of held-out cells."""
        scores = np.full(len(self.layout.markers), np.nan)
        if len(self.gaps):
            scores[self.gaps] = self.imputer["pearson"]
        return pd.DataFrame({keys.RELIABILITY: scores}, index=self.layout.markers)

    def _impute(
        self, block: Block, corrected: np.ndarray, columns: np.ndarray, rng: Generator
    ) -> tuple[Arrays, np.ndarray, np.ndarray]:
        """Some gaps of each layer, on X's scale; then the imputed values scaled, and how."""
        markers, scaler = self.gaps[columns], self.inputs.scaler
        (free, sd), *in_batch = self.predict_gaps(block, corrected, columns, rng)
        mean, knots = free, scaler.common[markers]
        if in_batch:
            # Where this batch measured a marker in another panel, impute it as measured there.
            groups = np.flatnonzero(self.batches == self.batches[block.group])
            there = self._measured[groups][:, markers]
            known, own_knots = there.any(axis=0), scaler.knots[groups[there.argmax(0)], markers]
            mean, sd = np.where(known, in_batch[0][0], free), np.where(known, in_batch[0][1], sd)
            knots = np.where(known[:, None], own_knots, knots)
        filled = {
            keys.CORRECTED: np.maximum(unscale(free, scaler.common[markers]), self._floor[markers]),
            keys.IMPUTED: np.maximum(unscale(mean, knots), self._floor[markers]),
            keys.IMPUTED_SD: (unscale(mean + sd, knots) - unscale(mean - sd, knots)) / 2,
        }
        return filled, mean, knots

    def _block_layers(self, block: Block, outputs: Outputs, rng: Generator) -> Arrays:
        scaler, values = self.inputs.scaler, block.values
        corrected = self.corrected(block)
        layers = {
            keys.LATENT: block.mean,
            keys.IMPUTED: values.copy("K"),
            keys.CORRECTED: self._unscaled(block, corrected),
        }
        if len(self.gaps):
            layers[keys.IMPUTED_SD] = np.zeros_like(values)
        if outputs.imputed_draw:
            layers[keys.IMPUTED_DRAW] = values.copy("K")
        if (missing := np.isnan(values[:, self.gaps])).any():
            # A draw looks for a like cell in all the gaps' predictions.
            columns = np.flatnonzero(missing.any(axis=0) | outputs.imputed_draw)
            filled, mean, knots = self._impute(block, corrected, columns, rng)
            if outputs.imputed_draw:
                filled[keys.IMPUTED_DRAW] = unscale(draws.draw(self.imputer, mean, rng), knots)
            markers, known = self.gaps[columns], ~missing[:, columns]
            for name, part in filled.items():
                if known.any():
                    np.copyto(part, layers[name][:, markers], where=known)
                layers[name][:, markers] = part
        if outputs.denoised:
            layers[keys.DENOISED] = unscale(self._common(block.mean), scaler.common)
        if outputs.predictive_draws:
            for index, z in enumerate(self._latent_draws(block, outputs.predictive_draws, rng)):
                scaled = self.network.sample(z, block.condition, rng)
                # Back to the batch's own scale, and NaN where not measured.
                drawn = unscale(scaled, scaler.knots[block.group])
                layers[f"{keys.PREDICTIVE}_{index}"] = drawn + (values - block.levelled.evened)
        return layers

    def express(
        self, values: np.ndarray, obs: pd.DataFrame, outputs: Outputs, seed: int = 0
    ) -> tuple[np.ndarray, Arrays]:
        """The latent and the layers, on X's scale, in one pass.

        `values` has the model's markers. `obs` has a row per cell, or one row for all of them.
        """
        result, rng = {}, np.random.default_rng(seed)
        for block in self.blocks(values, obs):
            for name, part in self._block_layers(block, outputs, rng).items():
                if name not in result:
                    result[name] = np.empty((len(values), part.shape[1]), dtype=np.float32)
                result[name][block.rows] = part
        return result.pop(keys.LATENT), result

    def layers(self, cells: AnnData, outputs: Outputs, seed: int = 0) -> Arrays:
        return self.express(self.inputs.values(cells), cells.obs, outputs, seed)[1]
