"""Any AnnData in the layout of the workflow's own files, which is what the library takes."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from cytovi_workflow.cohort.merging import balanced_draws
from cytovi_workflow.cohort.model_sample import model_samples
from cytovi_workflow.config.root import Config, load_config
from cytovi_workflow.core import keys
from cytovi_workflow.core.errors import WorkflowError, some
from cytovi_workflow.core.ordering import natural_order
from cytovi_workflow.formats.store import Events, Header
from cytovi_workflow.ingest.channels import UNNAMED, assign_channels
from cytovi_workflow.ingest.planning.scale import LARGEST_TRANSFORMED, TOP_CHANNEL
from cytovi_workflow.sheets.donors import DONOR_COLUMN, with_donors
from cytovi_workflow.sheets.samples import Sample

REMEMBERED = "cytovi_workflow"
"""In `uns`: which columns, layer and markers the model was given, for the calls that follow."""
CATALOGUE, GATES = "populations", "gates"
"""In `uns`: the table of clusters with their names, and the fitted gates as JSON."""
COLUMNS = {"batch_key": keys.BATCH, "sample_key": keys.SAMPLE, "label_key": keys.LABEL}
MOST_PANELS = 200


def config_of(**sections: Any) -> Config:
    """Keyword arguments, checked as the config's keys of those names are."""
    return load_config({"samples": ""} | sections)


def column(adata: AnnData, name: str, argument: str) -> pd.Series:
    if name not in adata.obs:
        raise WorkflowError(
            f"{argument}='{name}' is not a column of adata.obs, which has "
            f"{some(adata.obs.columns, 30) or 'none'}."
        )
    return adata.obs[name]


def matrix(adata: AnnData, layer: str | None = None) -> np.ndarray:
    """Dense float32 values. They may be the AnnData's own, so do not write to them."""
    if layer is not None and layer not in adata.layers:
        there = some(name for name in adata.layers if name)
        raise WorkflowError(f"layer='{layer}' is not in adata.layers, which has {there or 'none'}.")
    values = adata.X if layer is None else adata.layers[layer]
    if values is None or not adata.n_obs or not adata.n_vars:
        raise WorkflowError("The AnnData holds no values.")
    values = values[:] if adata.isbacked else values
    return np.asarray(values.toarray() if sparse.issparse(values) else values, dtype=np.float32)


def as_text(values: pd.Series) -> pd.Series:
    """Categories that are text, as a sheet's are, whatever the column's type."""
    values = values.astype("category").cat.remove_unused_categories()
    return values.cat.rename_categories(values.cat.categories.map(str))


def _markers(adata: AnnData, values: np.ndarray, given: Sequence[str] | None) -> np.ndarray:
    """The columns to model: without scatter, time and the like, unless they are asked for."""
    if given is not None:
        if lacking := [name for name in given if name not in adata.var_names]:
            raise WorkflowError(
                f"adata.var_names lacks {some(lacking)}. It has {some(adata.var_names, 60)}."
            )
        chosen = adata.var_names.isin(given)
    elif keys.BACKBONE in adata.var and adata.var[keys.BACKBONE].dtype == bool:
        chosen = np.ones(adata.n_vars, dtype=bool)
    else:
        detectors = adata.var.get("channel", adata.var_names).astype(str)
        channels = assign_channels(list(detectors), list(adata.var_names))[0]
        # Without detectors, a name that says nothing is still the user's name for a marker.
        is_own = [c.reason == UNNAMED and "channel" not in adata.var for c in channels]
        chosen = np.array([channel.role == "marker" for channel in channels]) | is_own
        if not chosen.all():
            warnings.warn(
                f"Left out, as they are no markers: {some(adata.var_names[~chosen], 30)}. "
                "Pass `markers` to choose for yourself.",
                stacklevel=4,
            )
    chosen &= ~np.isnan(values).all(axis=0)
    if (names := adata.var_names[chosen]).has_duplicates:
        raise WorkflowError(
            f"adata.var_names has {some(names[names.duplicated()])} more than once. "
            "Call adata.var_names_make_unique() first."
        )
    if not chosen.any():
        raise WorkflowError(f"None of {some(adata.var_names)} is a measured marker.")
    return np.flatnonzero(chosen)


def _panels(measured: np.ndarray) -> pd.Categorical:
    """Cells that measured the same markers form a panel."""
    bits = np.ascontiguousarray(np.packbits(measured, axis=1))
    codes, patterns = pd.factorize(bits.view(f"S{bits.shape[1]}")[:, 0])
    if len(patterns) > MOST_PANELS:
        raise WorkflowError(
            f"NaN marks a marker that a panel lacks, but here it falls in {len(patterns):,} "
            "different patterns. Remove the cells whose values are missing for another reason."
        )
    return pd.Categorical.from_codes(codes, [f"panel{n + 1}" for n in range(len(patterns))])


def _described(adata: AnnData, given: dict[str, Any], measured: np.ndarray) -> pd.DataFrame:
    obs = adata.obs.copy()
    for argument, name in COLUMNS.items():
        if argument in given:
            obs[name] = column(adata, given[argument], argument)
    if keys.PANEL not in obs:
        obs[keys.PANEL] = _panels(measured)
    for name in (keys.BATCH, keys.TECHNOLOGY):
        obs[name] = obs.get(name, "all")
    obs[keys.SAMPLE] = obs.get(keys.SAMPLE, obs[keys.BATCH])
    for name in (keys.BATCH, keys.SAMPLE, keys.PANEL, keys.TECHNOLOGY):
        if blank := obs[name].isna().sum():
            own = given.get(f"{name}_key", name)
            raise WorkflowError(f"adata.obs['{own}'] is blank for {blank:,} cells. Fill it in.")
        obs[name] = as_text(obs[name])
    if keys.LABEL in obs and obs[keys.LABEL].isna().all():
        del obs[keys.LABEL]
    elif keys.LABEL in obs:
        obs[keys.LABEL] = as_text(obs[keys.LABEL])
    obs[keys.EVENT] = obs.get(keys.EVENT, np.arange(len(obs)))
    obs[keys.TOP_UP] = obs.get(keys.TOP_UP, False)
    return obs.set_axis(pd.RangeIndex(len(obs)).astype(str)) if obs.index.has_duplicates else obs


def as_cohort(adata: AnnData, *, afresh: bool = False, **given: Any) -> AnnData:
    """The same cells in the same order, with only the markers, and the workflow's own columns.

    `given` are `batch_key`, `sample_key`, `label_key`, `layer` and `markers`. Those left out are
    as `integrate` was told. The result's `uns` remembers them all. A stain that `integrate`
    found to have failed counts as not measured, unless the values are wanted `afresh`.
    """
    if not isinstance(adata, AnnData):
        raise TypeError(f"Expected an AnnData, not {type(adata).__name__}.")
    stated = {name: value for name, value in given.items() if value is not None}
    given = dict(adata.uns.get(REMEMBERED, {})) | stated
    if "markers" in given and "markers" not in stated:
        given["markers"] = [name for name in given["markers"] if name in adata.var_names]
    values = matrix(adata, given.get("layer"))
    columns = _markers(adata, values, given.get("markers"))

    def narrowed(array: np.ndarray) -> np.ndarray:
        return array if len(columns) == adata.n_vars else array.take(columns, axis=1)

    values, var = narrowed(values), adata.var.iloc[columns].copy()
    if (infinite := np.isinf(values).any(axis=0)).any():
        raise WorkflowError(f"{some(var.index[infinite])} has infinite values.")
    obs = _described(adata, given, ~np.isnan(values))
    if keys.IMPUTED_SD in adata.layers and not afresh:
        values = np.where(narrowed(matrix(adata, keys.IMPUTED_SD)) > 0, np.float32("nan"), values)
    var[keys.BACKBONE] = ~np.isnan(values).any(axis=0)
    layers = [name for name in (keys.CORRECTED, keys.IMPUTED) if name in adata.layers]
    places = [name for name in (keys.LATENT, keys.LATENT_SD, keys.UMAP) if name in adata.obsm]
    return AnnData(
        values,
        obs=obs,
        var=var,
        layers={name: narrowed(matrix(adata, name)) for name in layers},
        obsm={name: np.asarray(adata.obsm[name]) for name in places},
        uns=dict(adata.uns) | {REMEMBERED: given | {"markers": list(var.index)}},
    )


def refuse_raw(cells: AnnData) -> None:
    """Raw markers reach far beyond any transformed scale, or have a long tail."""
    some_cells = pd.DataFrame(cells.X[:: cells.n_obs // 20_000 + 1])
    middle, top = some_cells.median(), some_cells.quantile(0.999)
    has_tail = top.median() > 3 * LARGEST_TRANSFORMED and (middle / top).median() < 0.1
    if has_tail or top.median() > TOP_CHANNEL:
        raise WorkflowError(
            f"The values look raw: they reach {top.max():,.0f}. Transform them first, with "
            "cw.pp.prepare, or name a layer that is transformed."
        )


def note_one_batch(adata: AnnData, cells: AnnData) -> None:
    if keys.BATCH not in adata.obs and "batch_key" not in cells.uns[REMEMBERED]:
        warnings.warn(
            "adata.obs has no column 'batch', so all cells count as one batch. "
            f"Name the column with batch_key: {some(adata.obs.columns, 30) or 'none'}.",
            stacklevel=3,
        )


def require_samples(adata: AnnData, cells: AnnData) -> None:
    """Batches can stand in for samples in a subsample, but not in a count or a test."""
    if keys.SAMPLE not in adata.obs and "sample_key" not in cells.uns[REMEMBERED]:
        raise WorkflowError(
            "adata.obs has no column 'sample'. Name the one that says which file each cell is "
            f"from with sample_key: {some(adata.obs.columns, 30) or 'none'}."
        )


def require(adata: AnnData, *names: str, made_by: str) -> None:
    """Each name must be among the layers, `obsm`, `obs` or `uns`."""
    for name in names:
        if not any(name in part for part in (adata.layers, adata.obsm, adata.obs, adata.uns)):
            raise WorkflowError(f"The AnnData has no '{name}'. Run {made_by} first.")


def subsample_of(cells: AnnData, total: int | None, seed: int) -> tuple[np.ndarray, AnnData]:
    """The rows that the workflow would draw from cells in its layout, and a copy of those."""
    if cells.obs[keys.TOP_UP].any() and (total or cells.n_obs) >= cells.n_obs:
        return np.arange(cells.n_obs), cells.copy()
    backbone = np.flatnonzero(cells.var[keys.BACKBONE])
    if not len(backbone):
        raise WorkflowError("No marker is measured in every cell, so nothing links the panels.")
    obs, shared = cells.obs, list(cells.var_names[backbone])
    labels = obs[keys.LABEL].cat.codes.to_numpy() if keys.LABEL in obs else np.full(len(obs), -1)
    groups = obs.groupby([keys.SAMPLE, keys.BATCH, keys.PANEL], observed=True).indices
    members = sorted(groups.values(), key=lambda rows: rows[0])
    samples = [
        Events(
            Header(markers=shared, technology="", transforms=[], n_events=len(rows)),
            cells.X[np.ix_(rows, backbone)],
            rows,
            list(obs[keys.LABEL].cat.categories) if keys.LABEL in obs else [],
            labels[rows],
        )
        for rows in members
    ]
    draws = list(
        balanced_draws(samples, list(map(len, members)), shared, cells.n_vars, total, seed)
    )
    rows = np.concatenate([drawn.event for drawn, _ in draws])
    subsample = cells[rows].copy()
    subsample.obs[keys.TOP_UP] |= np.concatenate([is_rare for _, is_rare in draws])
    return rows, subsample


def samples_of(obs: pd.DataFrame) -> list[tuple[Sample, np.ndarray]]:
    """The rows of the sample sheet that `obs` implies, each with its cells."""
    by_sample = obs.groupby(keys.SAMPLE, observed=True)
    sheet = by_sample.first().loc[:, by_sample.nunique(dropna=False).max() == 1]
    text = {str(name): ["" if pd.isna(x) else str(x) for x in own] for name, own in sheet.items()}
    rows, members = pd.DataFrame(with_donors(text), sheet.index), by_sample.indices
    return [
        (as_sample(name, rows.loc[name].to_dict()), members[name])
        for name in natural_order(sheet.index)
    ]


def as_sample(name: str, row: dict[str, str]) -> Sample:
    batch, panel = row.pop(keys.BATCH, "all"), row.pop(keys.PANEL, None)
    return Sample(name=name, key=name, stem=name, file=name, batch=batch, panel=panel, metadata=row)


def add_design(cells: AnnData) -> None:
    """Tell the model which samples are alike, as a sheet's donors, anchors and conditions do."""
    obs, plain = cells.obs, cells.obs.columns.astype(str).str.casefold()
    names_donors = plain.str.replace(r"[\W_]", "", regex=True).str.fullmatch(DONOR_COLUMN.pattern)
    own = list(obs.columns[names_donors | plain.isin([keys.ANCHOR, keys.CONDITION])])
    # Without a column of samples, these columns still tell the cells of a batch apart.
    units = obs.groupby([keys.SAMPLE, keys.BATCH, *own], observed=True, dropna=False, sort=False)
    codes, sheet = units.ngroup().to_numpy(), units.head(1)[[keys.BATCH, *own]]
    rows = pd.DataFrame(with_donors(sheet.astype("string").fillna("").to_dict("list")))
    members = model_samples([as_sample("", row) for row in rows.to_dict("records")], [])
    design = pd.DataFrame(member.covariates for member in members)
    for name, values in design.items():
        obs[name] = values.astype("category").array.take(codes)


def write_back(adata: AnnData, cells: AnnData, layers: dict[str, np.ndarray]) -> None:
    """Give `adata` layers of the markers of `cells`. Its other channels keep their values."""
    given = cells.uns[REMEMBERED]
    columns = np.flatnonzero(adata.var_names.isin(cells.var_names))
    order = cells.var_names.get_indexer(adata.var_names[columns])
    for name, values in layers.items():
        whole = matrix(adata, given.get("layer"))
        whole = np.zeros_like(whole) if name == keys.IMPUTED_SD else whole.copy()
        whole[:, columns] = values[:, order]
        adata.layers[name] = whole
    adata.uns[REMEMBERED] = given
