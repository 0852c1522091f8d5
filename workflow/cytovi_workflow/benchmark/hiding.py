"""Which measured values the imputation benchmark hides."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from cytovi_workflow.benchmark.inputs import find_markers, shared_markers
from cytovi_workflow.config.benchmark import Imputation
from cytovi_workflow.core import keys
from cytovi_workflow.core.errors import WorkflowError

MOST_HIDDEN = 10


def hide_in_samples(cells: AnnData, groups: Sequence[Sequence[str]]) -> np.ndarray:
    """Which values to hide so that samples, in turn, lack one group of markers each.

    One group alone is hidden in every other sample.
    """
    samples = cells.obs.drop_duplicates(keys.SAMPLE)
    # Taking turns within panel and batch leaves each marker measured there, where that can be.
    order = samples.sort_values([keys.PANEL, keys.BATCH], kind="stable")[keys.SAMPLE]
    turn = pd.Index(order.astype(str)).get_indexer(cells.obs[keys.SAMPLE].astype(str))
    hidden = np.zeros(cells.shape, dtype=bool)
    for index, group in enumerate(groups):
        hidden |= np.outer(turn % max(len(groups), 2) == index, cells.var_names.isin(group))
    return hidden & ~np.isnan(cells.X)


def hide_in_half(cells: AnnData, markers: Sequence[str], seed: int) -> np.ndarray:
    """The paper's split: markers are hidden in a random half of the cells."""
    half = np.random.default_rng(seed).permutation(cells.n_obs) % 2 == 0
    return np.outer(half, cells.var_names.isin(markers)) & ~np.isnan(cells.X)


def masked(cells: AnnData, hidden: np.ndarray) -> AnnData:
    """The cells as if the hidden values had never been measured: each pattern is a panel."""
    values = np.where(hidden, np.nan, cells.X).astype(np.float32)
    obs, lacks = cells.obs.copy(), np.isnan(values)
    pattern = np.unique(np.packbits(lacks, axis=1), axis=0, return_inverse=True)[1]
    obs[keys.PANEL] = pd.Categorical(pattern.astype(str))
    var = pd.DataFrame({keys.BACKBONE: ~lacks.any(axis=0)}, index=cells.var_names)
    return AnnData(values, obs=obs, var=var)


def _real_targets(cells: AnnData, seed: int) -> list[str]:
    """Some of the markers that the cohort does impute. Shared markers are far easier."""
    lacking = cells.var_names[~shared_markers(cells) & ~np.isnan(cells.X).all(axis=0)]
    return np.random.default_rng(seed).permutation(lacking)[:MOST_HIDDEN].tolist()


def _hide_targets(cells: AnnData, markers: Sequence[str], seed: int) -> np.ndarray:
    """In alternate samples, or in half of the cells if that hides a marker in none or in all."""
    hidden = hide_in_samples(cells, [markers])
    is_split = hidden.any(axis=0) & (~np.isnan(cells.X) & ~hidden).any(axis=0)
    return np.where(is_split, hidden, hide_in_half(cells, markers, seed))


def _shared_groups(cells: AnnData, seed: int) -> list[list[str]]:
    shared = list(cells.var_names[shared_markers(cells)])
    if len(shared) < 3:
        raise WorkflowError(
            "Under three markers are measured in every sample, which leaves none to hide. "
            "Name others in benchmark.imputation.hide."
        )
    count = min(MOST_HIDDEN, len(shared) // 3)
    drawn = np.random.default_rng(seed).choice(shared, count, replace=False).tolist()
    return [group for group in (drawn[::2], drawn[1::2]) if group]


def splits(cells: AnnData, settings: Imputation, seed: int) -> list[np.ndarray]:
    """A mask of hidden values for each fit."""
    known = list(cells.var_names)
    groups = [find_markers(group, known, "benchmark.imputation.hide") for group in settings.hide]
    targets = [] if groups else _real_targets(cells, seed)
    groups = groups or ([targets] if targets else _shared_groups(cells, seed))
    names = list(dict.fromkeys(name for group in groups for name in group))
    if settings.split == "cells":
        masks = [hide_in_half(cells, [name], seed) for name in names]
    else:
        masks = [_hide_targets(cells, targets, seed) if targets else hide_in_samples(cells, groups)]

    left = [~np.isnan(cells.X) & ~mask for mask in masks]
    usable = np.any(masks, axis=(0, 1)) & np.any(left, axis=1).all(axis=0)
    if unusable := [name for name in names if not usable[known.index(name)]]:
        raise WorkflowError(
            f"Too few samples measured {', '.join(unusable)} to hide it in some and keep it in "
            "others. Set benchmark.imputation.split to cells, or hide other markers."
        )
    if not all(kept.all(axis=0).any() for kept in left):
        raise WorkflowError("benchmark.imputation.hide leaves no marker that all samples share.")
    return masks
