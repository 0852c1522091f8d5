"""A fitted model, and what it gives for any cells. It needs torch but not scvi-tools."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import torch
from anndata import AnnData
from torch import Tensor

from cytovi_workflow.config.model import Outputs
from cytovi_workflow.core import keys
from cytovi_workflow.model import imputer, storage
from cytovi_workflow.model.common import CommonDecoder
from cytovi_workflow.model.correction.correction import Corrected
from cytovi_workflow.model.correction.shifts import shifted
from cytovi_workflow.model.device import seeded
from cytovi_workflow.model.inputs import ModelInputs
from cytovi_workflow.model.layout import Layout
from cytovi_workflow.model.network import Network
from cytovi_workflow.model.scaling import scale, unscale

# Cells per pass: what stays in a CPU's cache, and what keeps a GPU busy.
BLOCK = {"cpu": 2048, "cuda": 262_144}
DECODER_DRAWS = 10
HELD_OUT_SHARE = 0.1


class Block(NamedTuple):
    """Encoded cells that share batch, panel and covariates."""

    rows: np.ndarray
    group: int
    condition: Tensor
    values: np.ndarray
    levelled: Corrected
    """`values` after the inputs' correction, if there is one."""
    scaled: Tensor
    mean: Tensor
    variance: Tensor


@dataclass
class CohortModel:
    inputs: ModelInputs
    tensors: dict[str, Tensor]
    """`CytoVAE`'s state dict."""
    curve: pd.DataFrame
    imputer: dict[str, Tensor] = field(default_factory=dict)

    def save(self, folder: Path) -> None:
        """Write plain tensors and JSON, which open without running any code."""
        storage.write(
            folder, self.inputs, self.curve, {"vae": self.tensors, "imputer": self.imputer}
        )

    @classmethod
    def load(cls, folder: Path | str, device: torch.device | str = "cpu") -> Self:
        inputs, curve, tensors = storage.read(Path(folder), device)
        return cls(inputs, tensors["vae"], curve, tensors["imputer"])

    @property
    def layout(self) -> Layout:
        return self.inputs.layout

    @property
    def device(self) -> torch.device:
        return next(iter(self.tensors.values())).device

    @cached_property
    def network(self) -> Network:
        return Network.of(self.tensors, self.inputs.recipe.model.likelihood).folded()

    @cached_property
    def _common(self) -> CommonDecoder:
        return CommonDecoder(self.network, self.layout, self.device)

    @cached_property
    def _gaps(self) -> np.ndarray:
        return np.flatnonzero(~np.array(self.layout.backbone))

    @cached_property
    def _batches(self) -> np.ndarray:
        """Each group's batch as the imputer numbers them; 0 where there is only one."""
        codes = self.layout.level_of_groups(keys.BATCH)
        return codes + 1 if codes.any() else codes

    @cached_property
    def _floor(self) -> np.ndarray:
        """For each gap: 0 if it was only ever counted, since no imputed count may be negative."""
        counted = self.inputs.correction.curves.counted if self.inputs.correction else False
        always = (counted | ~self.layout.measured).all(axis=0)[self._gaps]
        return np.where(always, 0, -np.inf).astype(np.float32)

    def _put(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, device=self.device)

    def _blocks(self, values: np.ndarray, obs: pd.DataFrame) -> Iterator[Block]:
        """`obs` has a row per cell, or one row for all of them."""
        groups, (conditions, condition) = self.layout.group_codes(obs), self.layout.conditions(obs)
        size = BLOCK[self.device.type]
        for code, alike in pd.Series(condition).groupby(condition).indices.items():
            group, given = int(groups[alike[0]]), self._put(conditions[[code]])
            members = np.arange(len(values)) if len(obs) == 1 else alike
            for start in range(0, max(1, len(members)), size):
                rows = members[start : start + size]
                yield self._block(rows, group, given, values[rows])

    def _block(self, rows: np.ndarray, group: int, condition: Tensor, values: np.ndarray) -> Block:
        correction, measured = self.inputs.correction, self.layout.groups[group].measured
        if correction and not all(measured):
            # A failed stain still has values in the sample's file.
            values = np.where(measured, values, np.float32("nan"))
        levelled = correction(values, group) if correction else Corrected(values, values)
        scaled = scale(levelled.evened, self.inputs.scaler.knots[group])
        seen = self._put(self.inputs.in_support(scaled.compress(self.layout.encoded, axis=1)))
        posterior = self.network.encode(seen, condition)
        return Block(rows, group, condition, values, levelled, self._put(scaled), *posterior)

    def scaled(self, cells: AnnData) -> np.ndarray:
        return self.inputs.scaled(cells)

    def posterior(self, cells: AnnData) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's latent mean and standard deviation."""
        size = len(self.tensors["z_encoder.mean_encoder.bias"])
        mean, sd = np.empty((2, cells.n_obs, size), dtype=np.float32)
        for block in self._blocks(self.inputs.values(cells), cells.obs):
            mean[block.rows], sd[block.rows] = block.mean.cpu(), block.variance.sqrt().cpu()
        return mean, sd

    def decode_common(self, z: np.ndarray) -> np.ndarray:
        """The decoder's mean without batch, on the model's scale."""
        parts = self._put(z).float().split(BLOCK[self.device.type])
        return torch.cat([self._common(part) for part in parts]).cpu().numpy()

    def _corrected(self, block: Block) -> Tensor:
        """Scaled. The decoder removes the effects that the inputs' correction has not."""
        if not self.inputs.recipe.model.decodes_effects:
            return block.scaled
        if self.inputs.correction:
            average = self.layout.average_condition(np.array([block.group]))
            common = self.network.decode_mean(block.mean, self._put(average[None]))
        else:
            common = self._common(block.mean)
        shift = common - self.network.decode_mean(block.mean, block.condition)
        # The latent says nothing of a marker that was kept from the encoder, so the decoder would
        # take one patient's biology there (a light-chain clone, say) for a batch effect.
        shift[:, np.flatnonzero(np.greater(self.layout.backbone, self.layout.encoded))] = 0
        return block.scaled + shift

    def _unscaled(self, block: Block, corrected: Tensor) -> np.ndarray:
        """Corrected values on X's scale."""
        correction, knots = self.inputs.correction, self.inputs.scaler.common
        if not correction:
            return unscale(corrected.cpu().numpy(), knots)
        if not self.inputs.recipe.model.decodes_effects:
            return block.levelled.values.copy()
        moves = unscale(corrected.cpu().numpy(), knots) - unscale(block.scaled.cpu().numpy(), knots)
        return shifted(block.levelled.values, moves, correction.curves.counted[block.group])

    def _features(self, block: Block, corrected: Tensor) -> Tensor:
        return torch.cat([corrected[:, self.layout.backbone], block.mean], dim=1)

    def _predict(self, block: Block, corrected: Tensor, batch: int) -> tuple[Tensor, Tensor]:
        """Mean and deviation of the markers outside the backbone, scaled."""
        if "first" in self.imputer:
            code = torch.full((1,), batch, device=self.device)
            return imputer.predict(self.imputer, self._features(block, corrected), code)
        noise = torch.randn(DECODER_DRAWS, *block.mean.shape, device=self.device)
        draws = block.mean + block.variance.sqrt() * noise
        sd, mean = torch.std_mean(torch.stack([self._common(z)[:, self._gaps] for z in draws]), 0)
        return mean, sd

    def fit_imputer(self, cells: AnnData) -> None:
        """Fit what imputation needs, and score it on cells that it has not seen."""
        if not len(self._gaps):
            return
        blocks = [
            (block, self._corrected(block))
            for block in self._blocks(self.inputs.values(cells), cells.obs)
        ]
        corrected = torch.cat([values[:, self._gaps] for _, values in blocks])
        held = torch.rand(len(corrected), device=self.device) < HELD_OUT_SHARE
        if self.inputs.recipe.model.imputer == "head":
            features = torch.cat([self._features(*pair) for pair in blocks])
            knots = self.inputs.scaler.knots
            own = torch.cat(
                [self._put(scale(b.values, knots[b.group])[:, self._gaps]) for b, _ in blocks]
            )
            batch = np.concatenate(
                [np.full(len(b.rows), self._batches[b.group]) for b, _ in blocks]
            )
            own = own if batch.any() else corrected
            fit_on = [tensor[~held] for tensor in (features, self._put(batch), own, corrected)]
            self.imputer = imputer.fit_head(*fit_on)
        predicted = torch.cat([self._predict(*pair, batch=0)[0] for pair in blocks])
        guess, truth = (pd.DataFrame(x[held].cpu().numpy()) for x in (predicted, corrected))
        self.imputer["pearson"] = self._put(guess.corrwith(truth).to_numpy())
        if "first" in self.imputer:
            # Draws are of values as a batch measured them, so they are learnt from those.
            parts = [self._predict(b, x, int(self._batches[b.group]))[0] for b, x in blocks]
            self.imputer |= imputer.fit_draws(torch.cat(parts), own)
        else:
            self.imputer |= imputer.fit_draws(predicted, corrected)

    def reliability(self) -> pd.DataFrame:
        """Per marker, Pearson's r between imputed and measured values of held-out cells."""
        scores = np.full(len(self.layout.markers), np.nan)
        if len(self._gaps):
            scores[self._gaps] = self.imputer["pearson"].cpu()
        return pd.DataFrame({keys.RELIABILITY: scores}, index=self.layout.markers)

    def _impute(self, block: Block, corrected: Tensor, with_draw: bool) -> dict[str, np.ndarray]:
        """The gaps' columns of each layer, on X's scale."""
        gaps, scaler, batch = self._gaps, self.inputs.scaler, int(self._batches[block.group])
        free, sd = self._predict(block, corrected, batch=0)
        mean, knots = free, scaler.common[gaps]
        if batch and "first" in self.imputer:
            # Where this batch measured a marker in another panel, impute it as measured there.
            there = (self.layout.measured & (self._batches == batch)[:, None])[:, gaps]
            own, own_sd = self._predict(block, corrected, batch)
            known = self._put(there.any(axis=0))
            mean, sd = own.where(known, free), own_sd.where(known, sd)
            knots = np.where(there.any(axis=0)[:, None], scaler.knots[there.argmax(0), gaps], knots)

        def back(scaled: Tensor) -> np.ndarray:
            return unscale(scaled.cpu().numpy(), knots)

        filled = {
            keys.CORRECTED: unscale(free.cpu().numpy(), scaler.common[gaps]).clip(self._floor),
            keys.IMPUTED: back(mean).clip(self._floor),
            keys.IMPUTED_SD: (back(mean + sd) - back(mean - sd)) / 2,
        }
        if with_draw:
            filled[keys.IMPUTED_DRAW] = back(imputer.draw(self.imputer, mean))
        return filled

    def _block_layers(self, block: Block, outputs: Outputs) -> dict[str, np.ndarray]:
        scaler, values = self.inputs.scaler, block.values
        corrected = self._corrected(block)
        layers = {
            keys.LATENT: block.mean.cpu().numpy(),
            keys.IMPUTED: values.copy(),
            keys.CORRECTED: self._unscaled(block, corrected),
        }
        if len(self._gaps):
            layers[keys.IMPUTED_SD] = np.zeros_like(values)
        if outputs.imputed_draw:
            layers[keys.IMPUTED_DRAW] = values.copy()
        if (missing := np.isnan(values[:, self._gaps])).any():
            for name, filled in self._impute(block, corrected, outputs.imputed_draw).items():
                layers[name][:, self._gaps] = np.where(missing, filled, layers[name][:, self._gaps])
        if outputs.denoised:
            layers[keys.DENOISED] = unscale(self._common(block.mean).cpu().numpy(), scaler.common)
        for index in range(outputs.predictive_draws):
            z = torch.normal(block.mean, block.variance.sqrt())
            scaled = self.network.distribution(*self.network.decode(z, block.condition)).sample()
            drawn = unscale(scaled.cpu().numpy(), scaler.knots[block.group])
            # Back to the batch's own scale, and NaN where not measured.
            layers[f"{keys.PREDICTIVE}_{index}"] = drawn + (values - block.levelled.evened)
        return layers

    def express(
        self, values: np.ndarray, obs: pd.DataFrame, outputs: Outputs, seed: int = 0
    ) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """The latent and the layers, on X's scale, in one pass.

        `values` has the model's markers. `obs` has a row per cell, or one row for all of them.
        """
        result: dict[str, np.ndarray] = {}
        with seeded(seed, self.device):
            for block in self._blocks(values, obs):
                for name, part in self._block_layers(block, outputs).items():
                    if name not in result:
                        result[name] = np.empty((len(values), part.shape[1]), dtype=np.float32)
                    result[name][block.rows] = part
        return result.pop(keys.LATENT), result

    def layers(self, cells: AnnData, outputs: Outputs, seed: int = 0) -> dict[str, np.ndarray]:
        return self.express(self.inputs.values(cells), cells.obs, outputs, seed)[1]
