"""An AnnData as the tests take it: a sample sheet, and counts and sums per population."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from cytovi_workflow.analyses.differential.hierarchy import NESTED
from cytovi_workflow.core import keys
from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.core.ordering import natural_order
from cytovi_workflow.populations.summary import Summary
from cytovi_workflow.pp._cohort import (
    as_cohort,
    as_text,
    column,
    require,
    require_samples,
    samples_of,
)
from cytovi_workflow.sheets.levels import Sheet, sheet_of


def _of_group(obs: pd.DataFrame, level: str, other: str, groups: list[str]) -> list[str] | None:
    """Each group's value in another column, if every group has one."""
    if other not in obs:
        return None
    pairs = obs[[level, other]].dropna().drop_duplicates().astype(str).set_index(level)[other]
    return None if pairs.index.has_duplicates else list(pairs.reindex(groups).fillna(""))


def sheet_and_rows(obs: pd.DataFrame) -> tuple[Sheet, tuple[np.ndarray, ...]]:
    """The sample sheet, and each sample's cells."""
    if obs[[keys.SAMPLE, keys.BATCH, keys.PANEL]].drop_duplicates()[keys.SAMPLE].duplicated().any():
        raise WorkflowError(
            "Some samples have cells of several batches or panels. Pass `sample_key`, the column "
            "of adata.obs that has one value for each file."
        )
    samples, members = zip(*samples_of(obs), strict=True)
    return sheet_of(samples), members


def summarised(
    adata: AnnData, populations: str | Sequence[str] | None, imputed: bool = False, **where: Any
) -> tuple[Sheet, dict[str, Summary]]:
    cells = as_cohort(adata, **where)
    require_samples(adata, cells)
    if imputed:
        require(cells, keys.IMPUTED, made_by="cw.tl.integrate")
    obs = cells.obs
    asked = [populations] if isinstance(populations, str) else list(populations or [])
    for name in asked:
        column(cells, name, "populations")
    labelled = (
        keys.LABEL in obs and obs.groupby(keys.SAMPLE, observed=True)[keys.LABEL].count().all()
    )
    levels = asked or [*filter(obs.__contains__, NESTED), *[keys.LABEL] * bool(labelled)]
    if not levels:
        raise WorkflowError(
            "The AnnData has no populations. Run cw.tl.populations first, or pass `populations`, "
            "the column of adata.obs that names them."
        )
    sheet, members = sheet_and_rows(obs)
    values, summaries = cells.layers[keys.IMPUTED] if imputed else cells.X, {}
    # Rare cells that were added to a subsample would inflate their populations' shares.
    drawn = ~obs[keys.TOP_UP].to_numpy(bool)
    for level in levels:
        text = as_text(obs[level])
        groups = natural_order(text.cat.categories)
        above = (
            [one for one in NESTED[: NESTED.index(level)] if one in levels]
            if level in NESTED
            else []
        )
        summary = summaries[level] = Summary.empty(
            len(members),
            groups,
            cells.var_names,
            names=_of_group(obs, level, keys.CLUSTER_NAME, groups)
            if level == keys.CLUSTER
            else None,
            parents=_of_group(obs, level, above[-1], groups) if above else None,
        )
        codes = text.cat.reorder_categories(groups).cat.codes.to_numpy()
        for row, own in enumerate(members):
            summary.measured[row] = ~np.isnan(cells.X[own[0]])
            summary.add(row, codes[own[drawn[own]]], values[own[drawn[own]]])
    return sheet, summaries
