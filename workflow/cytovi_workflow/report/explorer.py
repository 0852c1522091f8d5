"""The cells that the page draws, packed as bytes."""

import base64
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from cytovi_workflow.core import keys
from cytovi_workflow.report.cells import PlottedCells
from cytovi_workflow.report.contents import Scale
from cytovi_workflow.report.headings import heading
from cytovi_workflow.report.palette import GREY, SCALES, colours

# Code 0 stands for a missing value, in numbers and categories alike.
LEVELS = 255
RANGE_QUANTILES = (0.0005, 0.9995)
MOST_CATEGORIES = 2000
SCORE_PREFIX = "da_score_"
# A floor on a score's range, so that a cohort with no difference looks like one.
SMALLEST_SCORE_RANGE = 1.5
INTERNAL = [
    *(keys.EVENT, keys.TOP_UP, keys.LANDMARK, keys.DECODER_BATCH),
    *("prior_label", "condition_code"),
]
FEWEST_OF_A_CLUSTER = 80
FIRST = [keys.CELL_TYPE, keys.LINEAGE, keys.CLUSTER_NAME, keys.CLUSTER, keys.BATCH, keys.SAMPLE]


def _packed(values: np.ndarray, dtype: str = "u1") -> str:
    return base64.b64encode(values.astype(dtype).tobytes()).decode()


def _range(values: np.ndarray) -> tuple[float, float]:
    finite = values[np.isfinite(values)]
    low, high = np.quantile(finite, RANGE_QUANTILES).tolist() if len(finite) else (0, 0)
    return low, high if high > low else low + 1


def _levels(values: np.ndarray, low: float, high: float) -> str:
    position = ((values - low) / (high - low)).clip(0, 1)
    return _packed(np.nan_to_num(1 + np.round(position * (LEVELS - 1))))


def _column(name: str, column: pd.Series, words: Scale | None) -> dict[str, Any]:
    if not pd.api.types.is_any_real_numeric_dtype(column):
        # From all levels, drawn or not, so that the colours are those of the figures.
        column = column.astype("category").cat.rename_categories(str)
        palette = colours(column.cat.categories)
        codes = column.cat.reorder_categories(list(palette)).cat.codes.to_numpy()
        return {
            "name": name,
            "title": heading(name),
            "categories": list(palette),
            "colours": list(palette.values()),
            "codes": _packed(codes.astype(int) + 1, "<u2"),
        }
    values = column.to_numpy(float, na_value=np.nan)
    (low, high), scale = _range(values), "sequential"
    if name.startswith(SCORE_PREFIX):
        high = max(-low, high, SMALLEST_SCORE_RANGE)
        low, scale = -high, "diverging"
    words = words or Scale(title=heading(name))
    about = {"name": name, **words.model_dump(), "range": [low, high], "scale": scale}
    return about | {"codes": _levels(values, low, high)}


def _marker(cells: PlottedCells, index: int) -> dict[str, Any]:
    before, after = cells.before[:, index], cells.after[:, index]
    low, high = _range(np.r_[before, after])
    reliability = float(cells.var[keys.RELIABILITY].iloc[index])
    return {
        "name": cells.markers[index],
        "title": cells.markers[index],
        "range": [low, high],
        "scale": "sequential",
        "codes": _levels(after, low, high),
        "measured": _levels(before, low, high),
        "imputed": not cells.var[keys.BACKBONE].iloc[index],
        "reliability": None if np.isnan(reliability) else reliability,
    }


def _positions(points: np.ndarray) -> str:
    centred = points - (points.min(axis=0) + points.max(axis=0)) / 2
    positions = (0.5 + centred / (np.ptp(centred, axis=0).max() or 1)).clip(0, 1)
    return _packed(np.round(positions * 0xFFFF), "<u2")


def _drawn(obs: pd.DataFrame, count: int, first: np.ndarray, seed: int) -> np.ndarray:
    """Rows: those of `first`, then in random order some of each cluster and a uniform draw."""
    rest = np.random.default_rng(seed).permutation(np.delete(np.arange(len(obs)), first))
    clusters = obs[keys.CLUSTER].iloc[rest]
    place = clusters.groupby(clusters, observed=True).cumcount().to_numpy()
    rank = place.clip(max=min(FEWEST_OF_A_CLUSTER, count // (4 * clusters.nunique() or 1)))
    return np.r_[first, rest[np.sort(np.argsort(rank, stable=True)[: count - len(first)])]]


def explorer_data(
    cohort: PlottedCells,
    most_cells: int,
    budget: int,
    seed: int,
    uncorrected: pd.DataFrame | None = None,
    scales: Mapping[str, Scale] | None = None,
) -> dict[str, Any]:
    """What the page's script draws. Cells are left out until their codes fit `budget` bytes.

    `uncorrected` places some cells, by sample and event, on a map of their values before
    correction. They come first.
    """
    obs = cohort.obs.drop(columns=INTERNAL, errors="ignore")
    named = [
        name
        for name in sorted(obs, key=[*FIRST, *obs].index)
        if pd.api.types.is_numeric_dtype(obs[name]) or obs[name].nunique() <= MOST_CATEGORIES
    ]
    bytes_per_cell = 2 * (4 + len(named) + len(cohort.markers)) * 4 / 3
    count, first, before = min(most_cells, int(budget / bytes_per_cell)), np.zeros(0, int), None
    if uncorrected is not None:
        which = cohort.obs[[keys.SAMPLE, keys.EVENT]].assign(row=np.arange(len(cohort)))
        placed = uncorrected.merge(which).head(count * 3 // 4)
        first, before = placed["row"].to_numpy(), placed[["before_1", "before_2"]].to_numpy()
    cells = cohort[_drawn(cohort.obs, count, first, seed)]
    return {
        "cells": len(cells),
        "positions": _positions(cells.umap),
        "uncorrected": _positions(before) if before is not None and len(before) else "",
        "columns": [_column(name, cells.obs[name], (scales or {}).get(name)) for name in named],
        "markers": [_marker(cells, index) for index in range(len(cells.markers))],
        "missing": GREY,
        "scales": SCALES,
    }
