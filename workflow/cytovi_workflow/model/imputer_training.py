"""Fit what imputation needs, and score it on cells that it has not seen."""

from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from anndata import AnnData
from torch import Tensor
from torch.nn import functional

from cytovi_workflow.model.cohort_model import CohortModel
from cytovi_workflow.model.draws import fit_draws
from cytovi_workflow.model.imputer import SMALLEST_SD
from cytovi_workflow.model.network import EVERY
from cytovi_workflow.model.optimise import optimise
from cytovi_workflow.model.scaling import scale
from cytovi_workflow.model.soap import Soap

# Hidden units. The head is most of the cost of applying a model to an event.
NARROW, WIDE, FEW_GAPS = 64, 128, 32
BATCH_SIZE = 512
MOST_STEPS = 700
MOST_PASSES = 30
PEAK_RATE = 0.008
# The share of cells shown without their batch, which teaches the batch-free prediction.
BATCH_FREE_SHARE = 0.3
HELD_OUT_SHARE = 0.1
MATRICES = ("first", "second", "last")


def standardised_prediction(head: dict[str, Tensor], x: Tensor, batch: Tensor) -> list[Tensor]:
    """`Head.predict`, between standardised features and standardised targets."""
    x = functional.linear(x, head["first"]) + functional.embedding(batch, head["batches"])
    x = functional.linear(functional.silu(x), head["second"], head["second_bias"])
    mean, sd = functional.linear(functional.silu(x), head["last"], head["last_bias"]).chunk(2, 1)
    return [mean, functional.softplus(sd) + SMALLEST_SD]


def _fit_head(
    features: np.ndarray, batch: np.ndarray, targets: np.ndarray, device: torch.device
) -> dict[str, np.ndarray]:
    """`targets` are corrected values, then values as measured; NaN where not measured."""
    (_, count, markers), spread = targets.shape, features.std(axis=0, dtype=float)
    fixed = {
        "feature_mean": features.mean(axis=0, dtype=float),
        # The latent's unused dimensions must not be blown up.
        "feature_sd": spread.clip(0.1 * spread.mean()),
        "target_mean": np.nanmean(targets[0], axis=0, dtype=float),
        "target_sd": np.nanstd(targets[0], axis=0, dtype=float).clip(1e-3),
    }
    fixed = {name: array.astype(np.float32) for name, array in fixed.items()}
    features = (features - fixed["feature_mean"]) / fixed["feature_sd"]
    targets = ((targets - fixed["target_mean"]) / fixed["target_sd"]).reshape(-1, markers)
    given, codes, wanted = (torch.as_tensor(x, device=device) for x in (features, batch, targets))

    def weights(rows: int, columns: int) -> Tensor:
        return torch.randn(rows, columns) * columns**-0.5

    hidden = NARROW if markers <= FEW_GAPS else WIDE
    head = {
        "first": weights(hidden, features.shape[1]) * 0.5,
        "batches": torch.zeros(batch.max() + 1, hidden),
        "second": weights(hidden, hidden),
        "second_bias": torch.zeros(hidden),
        "last": weights(2 * markers, hidden) * 0.1,
        "last_bias": torch.zeros(2 * markers),
    }
    head = {name: tensor.to(device).requires_grad_() for name, tensor in head.items()}
    with_batch = torch.arange(BATCH_SIZE, device=device) >= BATCH_FREE_SHARE * BATCH_SIZE

    def loss_at(progress: float) -> Tensor:
        rows = torch.randint(count, (BATCH_SIZE,)).to(device)
        target = wanted.index_select(0, rows + count * with_batch)
        shown = codes.index_select(0, rows) * with_batch
        mean, sd = standardised_prediction(head, given.index_select(0, rows), shown)
        errors = (target.nan_to_num() - mean).square()
        # The mean learns from squared error alone, or it would neglect the noisy positive cells.
        loss = errors + 0.1 * (sd.log() + 0.5 * errors.detach() / sd.square())
        return (loss * target.isfinite()).mean()

    steps = min(MOST_STEPS, max(200, MOST_PASSES * count // BATCH_SIZE))
    matrices = [head[name] for name in MATRICES]
    soap = Soap(matrices, [x for name, x in head.items() if name not in MATRICES])
    optimise(soap, loss_at, steps, PEAK_RATE)
    return fixed | {name: tensor.detach().cpu().numpy().copy() for name, tensor in head.items()}


def with_imputer(model: CohortModel, cells: AnnData, device: torch.device) -> CohortModel:
    inputs, gaps = model.inputs, model.gaps
    if not len(gaps):
        return model
    rng = np.random.default_rng(inputs.recipe.seed)
    blocks = [(b, model.corrected(b)) for b in model.blocks(inputs.values(cells), cells.obs)]
    corrected = own = np.concatenate([values[:, gaps] for _, values in blocks])
    held = rng.random(len(corrected)) < HELD_OUT_SHARE
    if inputs.recipe.model.imputer == "head":
        batch = np.concatenate([np.full(len(b.values), model.batches[b.group]) for b, _ in blocks])
        if batch.any():
            knots = inputs.scaler.knots[:, gaps]
            own = np.concatenate([scale(b.values[:, gaps], knots[b.group]) for b, _ in blocks])
        features = np.concatenate([model.features(*pair) for pair in blocks])
        targets = np.stack([corrected[~held], own[~held]])
        model = replace(model, imputer=_fit_head(features[~held], batch[~held], targets, device))
    found = [model.predict_gaps(*pair, EVERY, rng) for pair in blocks]
    free, in_batch = (np.concatenate([each[index][0] for each in found]) for index in (0, -1))
    pearson = pd.DataFrame(free[held]).corrwith(pd.DataFrame(corrected[held])).to_numpy()
    # Draws are of values as a batch measured them, so they are learnt from those.
    tables = fit_draws(in_batch, own, rng)
    return replace(model, imputer=model.imputer | tables | {"pearson": pearson})
