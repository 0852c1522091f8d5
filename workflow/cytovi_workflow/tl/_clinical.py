import json
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from anndata import AnnData

from cytovi_workflow.analyses.clinical.cohort import ClinicalResult, read_out_cohort
from cytovi_workflow.analyses.clinical.outcomes import patients_of
from cytovi_workflow.core import keys
from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.core.markers import marker_key
from cytovi_workflow.formats.store import Events, Header
from cytovi_workflow.pp import _cohort


def _events(cells: AnnData, rows: np.ndarray, transforms: Mapping[str, Any]) -> Events:
    measured = np.flatnonzero(~np.isnan(cells.X[rows]).any(axis=0))
    markers, own = list(cells.var_names[measured]), cells.obs[keys.PANEL].iloc[rows[0]]
    known = {marker_key(name): found for name, found in transforms.get(own, {}).items()}
    header = Header(
        markers=markers,
        technology="",
        transforms=[known.get(marker_key(name), {"method": "none"}) for name in markers],
        n_events=len(rows),
    )
    return Events(header, cells.X[np.ix_(rows, measured)], rows, [], np.full(len(rows), -1))


def clinical(
    adata: AnnData,
    column: str = keys.CELL_TYPE,
    *,
    population: str | Sequence[str] = (),
    sample_key: str | None = None,
    seed: int = 0,
    **settings: Any,
) -> ClinicalResult:
    """Read out a population's share of each sample, for research and not for diagnosis.

    Parameters
    ----------
    adata
        Every event of each sample.
    column
        The column of `obs` that names the populations.
    population
        The population to read out, or several to pool. Default: each in turn.
    sample_key
        The column of `obs` that names the samples. Default: `sample`.
    seed
        Seeds the classifier's folds.
    **settings
        The config's other keys under `clinical`: `parent`, `ratio`, `min_events`, `gate` and
        `outcome`.

    Returns
    -------
    ClinicalResult
        With the DataFrames `readouts`, `classifier` and `predictions`.

    Examples
    --------
    >>> cw.tl.clinical(adata, "label", population="CLL", ratio=("Kappa", "Lambda")).readouts
    """
    chosen = _cohort.config_of(clinical={"population": population, **settings}).clinical
    assert chosen
    groups = _cohort.as_text(_cohort.column(adata, column, "column"))
    cells = _cohort.as_cohort(adata, sample_key=sample_key)
    _cohort.require_samples(adata, cells)
    typical = ~cells.obs[keys.TOP_UP].to_numpy()
    if not typical.all():
        warnings.warn(
            "These cells are a subsample, so rare populations may go undetected. "
            "read_results(folder, samples='all') gives every event.",
            stacklevel=2,
        )
    transforms = json.loads(cells.uns.get("transforms", "{}"))
    if chosen.ratio and not transforms:
        raise WorkflowError(
            "A ratio is taken of untransformed values, and the AnnData does not say how it was "
            "transformed. Start from raw values, with cw.io.read_cohort or cw.pp.prepare."
        )
    samples, members = zip(*_cohort.samples_of(cells.obs), strict=True)
    counted = [rows[typical[rows]] for rows in members]
    sure = cells.obs.get(keys.LABEL_CONFIDENCE) if column == keys.PREDICTED_LABEL else None
    has_label = cells.obs.reindex(columns=[keys.LABEL])[keys.LABEL].notna().to_numpy()
    patients = [
        patient.model_copy(update={"is_labelled": bool(has_label[rows].any())})
        for patient, rows in zip(patients_of(samples, chosen.outcome), members, strict=True)
    ]
    return read_out_cohort(
        patients,
        [_events(cells, rows, transforms) for rows in counted],
        [(groups.iloc[rows], None if sure is None else sure.to_numpy()[rows]) for rows in counted],
        list(groups.cat.categories),
        chosen.model_copy(update={"column": column}),
        seed,
    )
