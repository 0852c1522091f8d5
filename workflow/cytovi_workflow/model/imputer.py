"""A small network that predicts the markers outside the backbone.

The latent keeps only what the encoder's bottleneck lets through, so a head that also sees the
corrected backbone predicts better than the decoder does.
"""

from collections.abc import Mapping
from itertools import pairwise

import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional

from cytovi_workflow.model.optimise import optimise

HIDDEN = 128
BATCH_SIZE = 256
MOST_STEPS = 1500
MOST_PASSES = 20
PEAK_RATE = 5e-3
# The share of cells shown without their batch, which teaches the batch-free prediction.
BATCH_FREE_SHARE = 0.3
SMALLEST_SD = 0.02
BINS, QUANTILES = 32, 64
EXAMPLES = 4096


def predict(head: Mapping[str, Tensor], features: Tensor, batch: Tensor) -> tuple[Tensor, Tensor]:
    """Means and deviations as measured in `batch`: a code from 1, or 0 for corrected values."""
    x = (features - head["feature_mean"]) / head["feature_sd"]
    x = functional.linear(x, head["first"]) + functional.embedding(batch, head["batches"])
    x = functional.linear(functional.silu(x), head["second"], head["second_bias"])
    mean, sd = functional.linear(functional.silu(x), head["last"], head["last_bias"]).chunk(
        2, dim=1
    )
    sd = functional.softplus(sd) + SMALLEST_SD
    return mean * head["target_sd"] + head["target_mean"], sd * head["target_sd"]


def fit_head(features: Tensor, batch: Tensor, own: Tensor, corrected: Tensor) -> dict[str, Tensor]:
    """Fit to targets that are NaN where not measured: `own` as measured, and `corrected`."""
    device, (count, markers) = features.device, own.shape
    centre = corrected.nanmean(dim=0)
    fixed = {
        "feature_mean": features.mean(dim=0),
        # One spread for all: the latent's unused dimensions must not be blown up.
        "feature_sd": features.std(dim=0).clamp_min(0.1 * features.std(dim=0).mean()),
        "target_mean": centre,
        "target_sd": (corrected - centre).square().nanmean(dim=0).sqrt().clamp_min(1e-3),
    }

    def weights(rows: int, columns: int) -> Tensor:
        return torch.randn(rows, columns, device=device) * columns**-0.5

    learnt = {
        "first": weights(HIDDEN, features.shape[1]) * 0.5,
        "batches": torch.zeros(int(batch.max()) + 1, HIDDEN, device=device),
        "second": weights(HIDDEN, HIDDEN),
        "second_bias": torch.zeros(HIDDEN, device=device),
        "last": weights(2 * markers, HIDDEN) * 0.1,
        "last_bias": torch.zeros(2 * markers, device=device),
    }
    head = fixed | {name: tensor.requires_grad_() for name, tensor in learnt.items()}
    free = round(BATCH_FREE_SHARE * BATCH_SIZE)
    with_batch = torch.arange(BATCH_SIZE, device=device) >= free

    def loss_at(progress: float) -> Tensor:
        rows = torch.randint(count, (BATCH_SIZE,), device=device)
        target = torch.cat([corrected[rows[:free]], own[rows[free:]]])
        mean, sd = predict(head, features[rows], batch[rows] * with_batch)
        errors = ((target.nan_to_num() - mean) / fixed["target_sd"]).square()
        sd = sd / fixed["target_sd"]
        # The mean learns from squared error alone, or it would neglect the noisy positive cells.
        loss = errors + 0.1 * (sd.log() + 0.5 * errors.detach() / sd.square())
        return (loss * target.isfinite()).mean()

    steps = min(MOST_STEPS, max(200, MOST_PASSES * count // BATCH_SIZE))
    optimise(learnt.values(), loss_at, steps, PEAK_RATE)
    return {name: tensor.detach().clone() for name, tensor in head.items()}


def fit_draws(predicted: Tensor, actual: Tensor) -> dict[str, Tensor]:
    """Per marker and bin of the prediction, the quantiles of what was really measured."""
    edges, tables = [], []
    levels = (torch.arange(QUANTILES, device=actual.device) + 0.5) / QUANTILES
    for guess, truth in zip(predicted.T, actual.T, strict=True):
        guess, order = guess[truth.isfinite()].sort()
        truth = truth[truth.isfinite()][order]
        starts = [len(guess) * index // BINS for index in range(BINS + 1)]
        bins = [truth[start : max(end, start + 1)] for start, end in pairwise(starts)]
        edges.append(guess[starts[1:-1]])
        tables.append(torch.stack([values.quantile(levels) for values in bins]))
    fitted = {"draw_edges": torch.stack(edges), "draw_values": torch.stack(tables)}
    return fitted | _examples(predicted, actual, fitted["draw_edges"])


def _bins(edges: Tensor, predicted: Tensor) -> Tensor:
    return torch.searchsorted(edges, predicted.T.contiguous())


def _examples(predicted: Tensor, actual: Tensor, edges: Tensor) -> dict[str, Tensor]:
    """Per set of markers that one panel has, some cells' predictions and ranks within their bins.

    A marker that several panels have goes with the largest.
    """
    measured = actual.isfinite()
    examples: dict[str, Tensor] = {}
    panels = measured.unique(dim=0)
    while (sizes := panels.sum(dim=1)).max() > 1:
        columns = panels[sizes.argmax()].nonzero()[:, 0]
        panels[:, columns] = False
        rows = measured[:, columns].all(dim=1).nonzero()[:, 0]
        guess, truth = predicted[rows][:, columns], actual[rows][:, columns]
        ranks = torch.empty_like(guess)
        for column, bins in enumerate(_bins(edges[columns], guess)):
            by_bin = pd.Series(truth[:, column].cpu()).groupby(bins.cpu().numpy())
            share = (by_bin.rank(method="first") - 0.5) / by_bin.transform("size")
            ranks[:, column] = torch.tensor(share.to_numpy())
        kept = torch.randperm(len(rows), device=rows.device)[:EXAMPLES]
        parts = {"columns": columns, "predicted": guess[kept], "ranks": ranks[kept]}
        examples |= {f"example_{int(columns[0])}_{name}": part for name, part in parts.items()}
    return examples


def _levels(tables: Mapping[str, Tensor], predicted: Tensor) -> Tensor:
    """Random quantile levels. One panel's markers take those of one real cell, the most alike.

    Drawn one by one, CD4 and CD8 would both be positive in a quarter of T cells.
    """
    levels = torch.rand_like(predicted)
    for name in (key.removesuffix("columns") for key in tables if key.endswith("_columns")):
        columns = tables[f"{name}columns"]
        alike = torch.cdist(predicted[:, columns], tables[f"{name}predicted"]).argmin(dim=1)
        levels[:, columns] = tables[f"{name}ranks"][alike] + (levels[:, columns] - 0.5) / QUANTILES
    return levels


def draw(tables: Mapping[str, Tensor], predicted: Tensor) -> Tensor:
    """Predictive mean matching: values that cells with such predictions really had."""
    position = _levels(tables, predicted).T * QUANTILES - 0.5
    lower = position.floor().long().clamp(0, QUANTILES - 2)
    values = tables["draw_values"].flatten(1)
    index = _bins(tables["draw_edges"], predicted) * QUANTILES + lower
    return (
        values.gather(1, index).lerp(values.gather(1, index + 1), (position - lower).clamp(0, 1)).T
    )
