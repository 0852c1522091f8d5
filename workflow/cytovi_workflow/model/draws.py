"""Imputed values with the spread of real ones, by predictive mean matching."""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np
import pandas as pd

BINS, QUANTILES = 32, 64
EXAMPLES = 4096


def fit_draws(
    predicted: np.ndarray, actual: np.ndarray, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Per marker and bin of the prediction, the quantiles of what was really measured."""
    edges, tables, levels = [], [], (np.arange(QUANTILES) + 0.5) / QUANTILES
    for guess, truth in zip(predicted.T, actual.T, strict=True):
        known = np.flatnonzero(np.isfinite(truth))
        known = known[guess[known].argsort()]
        starts = len(known) * np.arange(BINS + 1) // BINS
        bins = [
            np.sort(truth[known[start : max(end, start + 1)]]) for start, end in pairwise(starts)
        ]
        edges.append(guess[known[starts[1:-1]]])
        tables.append([np.interp(levels * (len(x) - 1), np.arange(len(x)), x) for x in bins])
    fitted = {"draw_edges": np.array(edges), "draw_values": np.array(tables, dtype=np.float32)}
    return fitted | _examples(predicted, actual, fitted["draw_edges"], rng)


def _bins(edges: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Markers by cells."""
    return np.array(list(map(np.searchsorted, edges, predicted.T)))


def _examples(
    predicted: np.ndarray, actual: np.ndarray, edges: np.ndarray, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Per set of markers that one panel has, some cells' predictions and ranks within their bins.

    A marker that several panels have goes with the largest.
    """
    measured = np.isfinite(actual)
    examples: dict[str, np.ndarray] = {}
    panels = measured[~pd.DataFrame(np.packbits(measured, axis=1)).duplicated()]
    while (sizes := panels.sum(axis=1)).max() > 1:
        columns = np.flatnonzero(panels[sizes.argmax()])
        panels[:, columns] = False
        # Ranks among this many cells are as good as among all.
        rows = rng.permutation(np.flatnonzero(measured[:, columns].all(axis=1)))[: 4 * EXAMPLES]
        guess, truth = predicted[np.ix_(rows, columns)], actual[np.ix_(rows, columns)]
        ranks = np.empty_like(guess)
        for column, bins in enumerate(_bins(edges[columns], guess)):
            by_bin = pd.Series(truth[:, column]).groupby(bins)
            ranks[:, column] = (by_bin.rank(method="first") - 0.5) / by_bin.transform("size")
        parts = {"columns": columns, "predicted": guess[:EXAMPLES], "ranks": ranks[:EXAMPLES]}
        examples |= {f"example_{columns[0]}_{name}": part for name, part in parts.items()}
    return examples


def _levels(
    tables: Mapping[str, np.ndarray], predicted: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Random quantile levels. One panel's markers take those of one real cell, the most alike.

    Drawn one by one, CD4 and CD8 would both be positive in a quarter of T cells.
    """
    levels = rng.random(predicted.shape, dtype=np.float32)
    for name in (key.removesuffix("columns") for key in tables if key.endswith("_columns")):
        columns, examples = tables[f"{name}columns"], tables[f"{name}predicted"]
        nearness = predicted[:, columns] @ examples.T
        nearness -= 0.5 * np.square(examples).sum(axis=1)
        ranks = tables[f"{name}ranks"][nearness.argmax(axis=1)]
        levels[:, columns] = ranks + (levels[:, columns] - 0.5) / QUANTILES
    return levels


def draw(
    tables: Mapping[str, np.ndarray], predicted: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Values that cells with such predictions really had."""
    position = _levels(tables, predicted, rng).T * QUANTILES - 0.5
    lower = np.floor(position).clip(0, QUANTILES - 2)
    index = _bins(tables["draw_edges"], predicted) * QUANTILES + lower.astype(int)
    values = tables["draw_values"].reshape(len(index), -1)
    below, above = (np.take_along_axis(values, index + step, axis=1) for step in (0, 1))
    return (below + (above - below) * (position - lower).clip(0, 1)).T
