"""The paper's model-based differential expression: how often two cells differ by a fold change."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from cytovi_workflow.config.differential import Expression
from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.core.keys import SAMPLE, TOP_UP
from cytovi_workflow.core.ordering import natural_order
from cytovi_workflow.model.scaling import scale
from cytovi_workflow.sheets import levels

if TYPE_CHECKING:
    from cytovi_workflow.model.cohort_model import CohortModel

CLIP = 1e-6
FULL_WEIGHT_CELLS = 20
"""A sample with fewer cells in a group weighs less, in proportion."""
ENOUGH_CELLS = 100
TARGET_FDR = 0.05
Decoder = Callable[[np.ndarray], np.ndarray]
"""From latent points to expression on a scale of about 0 to 1."""


def draw_cells(
    obs: pd.DataFrame, members: np.ndarray, settings: Expression, rng: np.random.Generator
) -> np.ndarray:
    """Rows drawn with replacement, so that balancing throws no sample's cells away."""
    rows = np.flatnonzero(members)
    # Rare cells added on top of the uniform draw would weigh too much in a larger group.
    if TOP_UP in obs and len(uniform := rows[~obs[TOP_UP].to_numpy()[rows]]) >= ENOUGH_CELLS:
        rows = uniform
    sample = obs[SAMPLE].astype("category").cat.codes.to_numpy()[rows]
    sizes = np.bincount(sample)[sample]
    weights = 1 / np.maximum(sizes, FULL_WEIGHT_CELLS if settings.balance_samples else len(rows))
    return rng.choice(rows, settings.pairs, p=weights / weights.sum())


def change(test: np.ndarray, reference: np.ndarray, delta: float) -> pd.DataFrame:
    """Per marker, from decoded pairs of cells. The columns have scvi-tools' names."""
    ratio = np.log2(test.clip(CLIP, 1 - CLIP) / reference.clip(CLIP, 1 - CLIP))
    probability = (np.abs(ratio) >= delta).mean(axis=0)
    ranked = pd.Series(1 - probability).sort_values(kind="stable")
    return pd.DataFrame(
        {
            "proba_de": probability,
            "bayes_factor": np.log((probability + 1e-8) / (1 - probability + 1e-8)),
            "lfc_mean": ratio.mean(axis=0),
            "lfc_median": np.median(ratio, axis=0),
            "lfc_std": ratio.std(axis=0),
            "scale1": test.mean(axis=0),
            "scale2": reference.mean(axis=0),
            f"is_de_fdr_{TARGET_FDR}": (ranked.expanding().mean() <= TARGET_FDR).sort_index(),
        }
    )


def _column(obs: pd.DataFrame, name: str) -> pd.Series:
    column = obs[levels.find_name(name, obs.columns, "a column of the cells or the sample sheet")]
    return column.astype("category").cat.rename_categories(str)


def differential_expression(
    obs: pd.DataFrame,
    posterior: tuple[np.ndarray, np.ndarray],
    measured: pd.DataFrame,
    decode: Decoder,
    settings: Expression,
    seed: int,
) -> pd.DataFrame:
    """One row per contrast and marker. `measured` is cells by markers."""
    kept = np.ones(len(obs), bool)
    for name, wanted in settings.within.items():
        column = _column(obs, name)
        kept &= column.isin(levels.find_levels(wanted, column.cat.categories, name)).to_numpy()
    if not kept.any():
        raise WorkflowError(f"No cell has all of {settings.within}.")
    column, (mean, sd) = _column(obs, settings.column), posterior
    present = natural_order(column[kept].dropna().unique())
    tables = []
    for sides in levels.contrasts(present, settings.test, settings.reference, settings.column):
        rng = np.random.default_rng(seed)
        members = [kept & column.isin(side).to_numpy() for side in sides]
        drawn = [draw_cells(obs, cells, settings, rng) for cells in members]
        test, reference = (
            decode(mean[rows] + sd[rows] * rng.standard_normal(sd[rows].shape, np.float32))
            for rows in drawn
        )
        table = change(test, reference, settings.delta)
        table.insert(0, "contrast", " vs ".join(map(levels.side_name, sides)))
        table.insert(1, "marker", measured.columns)
        for side, cells, rows in zip(("test", "reference"), members, drawn, strict=True):
            table[f"cells_{side}"] = cells.sum()
            table[f"imputed_{side}"] = 1 - measured.to_numpy()[rows].mean(axis=0)
        tables.append(table.sort_values("proba_de", ascending=False, kind="stable"))
    return pd.concat(tables, ignore_index=True)


def decoder_of(model: "CohortModel", corrected: np.ndarray) -> Decoder:
    """Ratios of z-scores mean nothing, so those get 0 and 1 at the cells' outer quantiles."""
    if model.inputs.recipe.scaling.method != "zscore":
        return model.decode_common
    low, high = np.quantile(scale(corrected, model.inputs.scaler.common), [0.001, 0.999], axis=0)
    return lambda latent: (model.decode_common(latent) - low) / np.where(high > low, high - low, 1)
