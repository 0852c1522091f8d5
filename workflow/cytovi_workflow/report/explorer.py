"""The data of the interactive UMAP, packed as bytes."""

import base64
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd

from cytovi_workflow.core import keys
from cytovi_workflow.report.cells import PlottedCells
from cytovi_workflow.report.palette import GREY, colours
from cytovi_workflow.report.style import DIVERGING, SEQUENTIAL

# Code 0 stands for a missing value, in numbers and categories alike.
LEVELS = 255
RANGE_QUANTILES = (0.002, 0.998)
MOST_CATEGORIES = 2000
SCORE_PREFIX = "da_score_"
# A floor on a score's range, so that a cohort with no difference looks like one.
SMALLEST_SCORE_RANGE = 1.5
INTERNAL = [keys.EVENT, keys.TOP_UP, keys.LANDMARK, keys.DECODER_BATCH, "prior_label"]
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


def _column(name: str, column: pd.Series) -> dict[str, Any]:
    if not pd.api.types.is_any_real_numeric_dtype(column):
        # From all levels, drawn or not, so that the colours are those of the figures.
        column = column.astype("category").cat.rename_categories(str)
        palette = colours(column.cat.categories)
        codes = column.cat.reorder_categories(list(palette)).cat.codes.to_numpy()
        return {
            "name": name,
            "categories": list(palette),
            "colours": list(palette.values()),
            "codes": _packed(codes.astype(int) + 1, "<u2"),
        }
    values = column.to_numpy(float, na_value=np.nan)
    (low, high), scale = _range(values), "sequential"
    if name.startswith(SCORE_PREFIX):
        high = max(-low, high, SMALLEST_SCORE_RANGE)
        low, scale = -high, "diverging"
    return {"name": name, "range": [low, high], "scale": scale, "codes": _levels(values, low, high)}


def _marker(cells: PlottedCells, index: int) -> dict[str, Any]:
    before, after = cells.before[:, index], cells.after[:, index]
    low, high = _range(np.r_[before, after])
    reliability = float(cells.var[keys.RELIABILITY].iloc[index])
    return {
        "name": cells.markers[index],
        "range": [low, high],
        "scale": "sequential",
        "codes": _levels(after, low, high),
        "measured": _levels(before, low, high),
        "imputed": not cells.var[keys.BACKBONE].iloc[index],
        "reliability": None if np.isnan(reliability) else reliability,
    }


def explorer_data(cohort: PlottedCells, most_cells: int, budget: int, seed: int) -> dict[str, Any]:
    """What the page's script draws. Cells are left out until their codes fit `budget` bytes."""
    obs = cohort.obs.drop(columns=INTERNAL, errors="ignore")
    named = [
        name
        for name in sorted(obs, key=[*FIRST, *obs].index)
        if pd.api.types.is_numeric_dtype(obs[name]) or obs[name].nunique() <= MOST_CATEGORIES
    ]
    bytes_per_cell = 2 * (2 + len(named) + len(cohort.markers)) * 4 / 3
    cells = cohort.draw(min(most_cells, int(budget / bytes_per_cell)), seed)
    centred = cells.umap - (cells.umap.min(axis=0) + cells.umap.max(axis=0)) / 2
    positions = (0.5 + centred / (np.ptp(centred, axis=0).max() or 1)).clip(0, 1)
    steps = np.linspace(0, 1, LEVELS)
    return {
        "cells": len(cells),
        "positions": _packed(np.round(positions * 0xFFFF), "<u2"),
        "columns": [_column(name, cells.obs[name]) for name in named],
        "markers": [_marker(cells, index) for index in range(len(cells.markers))],
        "missing": GREY,
        "scales": {
            kind: [mpl.colors.to_hex(colour) for colour in mpl.colormaps[name](steps)]
            for kind, name in [("sequential", SEQUENTIAL), ("diverging", DIVERGING)]
        },
    }
