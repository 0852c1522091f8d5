import logging
import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from pydantic import TypeAdapter

from cytovi_workflow.cohort.merging import draw_subsample
from cytovi_workflow.cohort.model_sample import ModelSample
from cytovi_workflow.config.root import Config
from cytovi_workflow.core import keys
from cytovi_workflow.core.errors import WorkflowError, some
from cytovi_workflow.core.markers import classes_of
from cytovi_workflow.formats.from_anndata import source_of
from cytovi_workflow.ingest.plan import Opener
from cytovi_workflow.ingest.planning.cohort import plan_cohort
from cytovi_workflow.ingest.planning.summary import summarise
from cytovi_workflow.ingest.problems import refuse, scope_problems, sheet_problems
from cytovi_workflow.ingest.qc import step_table
from cytovi_workflow.ingest.record import Record
from cytovi_workflow.ingest.request import IngestSettings, marker_classes
from cytovi_workflow.ingest.sample import Contents, ingest_sample
from cytovi_workflow.pp._cohort import (
    as_cohort,
    as_sample,
    as_text,
    column,
    config_of,
    subsample_of,
)
from cytovi_workflow.sheets.samples import Sample

log = logging.getLogger(__name__)
RECORDS = TypeAdapter(dict[str, Record])
"""What ingest did to each sample is kept as JSON in `uns["ingest"]`."""


def ingest_config(markers: str | Path | None, **sections: Any) -> Config:
    if unknown := set(sections) - set(IngestSettings.model_fields) - {"rows"}:
        known = [name for name in IngestSettings.model_fields if name != "rows"]
        raise TypeError(f"Unexpected argument {some(unknown)}. Choose from {some(known, 10)}.")
    if not isinstance(markers, str | Path | None):
        raise TypeError("`markers` is the path of a marker sheet.")
    paths = {name: str(value) for name, value in sections.items() if isinstance(value, Path)}
    return config_of(markers=markers and str(markers), **sections | paths)


def ingest_cohort(samples: Sequence[Sample], config: Config, open_file: Opener) -> AnnData:
    """Every event that the steps `ingest` and `merge` would keep and could draw."""
    settings = IngestSettings.of(config)
    requests = settings.requests(samples)
    plan = plan_cohort(requests, open_file)
    refuse(
        [*sheet_problems(samples, config.model), *scope_problems(samples, settings), *plan.problems]
    )
    log.info(summarise(plan.samples))
    ingested, by_note = {}, defaultdict(list)
    pool: dict[str, Contents] = {}
    for name, request in sorted(requests.items(), key=lambda item: item[1].file):
        try:
            ingested[name] = ingest_sample(request, plan.samples[name], None, open_file, pool)
        except WorkflowError as error:
            raise WorkflowError(f"Sample '{name}': {error}") from None
    pool.clear()
    events = [ingested[name][0] for name in requests]
    records = {name: ingested[name][1] for name in requests}
    for name, record in records.items():
        for note in record.notes:
            by_note[note].append(name)
    for note, names in by_note.items():
        warnings.warn(f"{some(names, 3)}: {note}", stacklevel=3)

    members = [ModelSample(name=own.name, batch=own.batch, panel=own.panel) for own in samples]
    cells = draw_subsample(events, members, sum(len(own.event) for own in events), seed=0)
    del cells.obs[keys.TOP_UP]
    if given := marker_classes(settings.rows, samples):
        cells.var[keys.MARKER_CLASS] = classes_of(cells.var_names, given)
    cells.uns["plan"], cells.uns["cleaning"] = summarise(plan.samples), step_table(records)
    cells.uns["ingest"] = RECORDS.dump_json(records).decode()
    return cells


def _split(adata: AnnData, sample_key: str | None) -> dict[str, AnnData]:
    if sample_key is None and keys.SAMPLE not in adata.obs:
        return {"all": adata}
    names = as_text(column(adata, sample_key or keys.SAMPLE, "sample_key"))
    if blank := names.isna().sum():
        raise WorkflowError(f"adata.obs['{names.name}'] is blank for {blank:,} cells. Fill it in.")
    rows = names.groupby(names.to_numpy(), sort=False).indices
    return {name: adata[rows[name]].copy() for name in names.unique()}


def _described(name: str, part: AnnData) -> Sample:
    """The columns of `obs` that hold one value throughout are its row of the sheet."""
    obs = part.obs.loc[:, part.obs.nunique() == 1]
    row = {str(key): str(own.dropna().iloc[0]) for key, own in obs.items() if key != keys.SAMPLE}
    return as_sample(name, row)


def prepare(
    data: AnnData | Mapping[str, AnnData],
    *,
    sample_key: str | None = None,
    markers: str | Path | None = None,
    **sections: Any,
) -> AnnData:
    """Compensate, clean and transform raw events, and join their panels, as the workflow does.

    Pass all samples in one call, so that one decision holds for them all.

    Parameters
    ----------
    data
        Raw events, from :func:`~cytovi_workflow.io.read_fcs`, readfcs or pytometry. Give a dict
        with an AnnData per sample, which keeps each file's own spillover matrix, or one AnnData.
    sample_key
        The column of `obs` that names the samples of one AnnData. Default: `sample`.
    markers
        A marker sheet.
    **sections
        The config's keys on input, such as `transform={"cofactor": 150}`, `compensation` and
        `cleaning`.

    Returns
    -------
    AnnData
        A new one, as from :func:`~cytovi_workflow.io.read_cohort`, with the columns of `obs` that
        came in. `obs["event"]` is each cell's row among those of its sample.

    Examples
    --------
    >>> files = {path.stem: cw.io.read_fcs(path) for path in Path("fcs").glob("*.fcs")}
    >>> adata = cw.pp.prepare(files)
    """
    config = ingest_config(markers, **sections)
    given = _split(data, sample_key) if isinstance(data, AnnData) else data
    if not (parts := {str(name): part for name, part in given.items()}):
        raise WorkflowError("There are no samples.")
    samples = [_described(name, part) for name, part in parts.items()]
    cells = ingest_cohort(samples, config, lambda asked: source_of(parts[asked.file], asked.file))
    events = cells.obs.groupby(keys.SAMPLE, observed=True, sort=False)[keys.EVENT]
    theirs = pd.concat([parts[name].obs.iloc[rows] for name, rows in events])
    if keys.BATCH not in theirs:
        del cells.obs[keys.BATCH]
    for name in theirs.columns.drop([keys.SAMPLE, keys.EVENT, keys.TECHNOLOGY], errors="ignore"):
        cells.obs[name] = theirs[name].array
    return cells


def subsample(
    adata: AnnData, cells: int | None = None, *, sample_key: str | None = None, seed: int = 0
) -> AnnData:
    """Draw evenly from the samples, and add their rare cells on top.

    Parameters
    ----------
    adata
        Transformed values.
    cells
        The size of the even draw. Default: 200,000, or fewer above 150 markers.
    sample_key
        The column of `obs` that names the samples. Default: `sample`.
    seed
        Seeds the draw.

    Returns
    -------
    AnnData
        A copy of those cells. `obs["top_up"]` marks the rare ones, which counts must leave out.
    """
    total = config_of(subsample={"cells": cells}, seed=seed).subsample.cells
    rows, drawn = subsample_of(as_cohort(adata, sample_key=sample_key), total, seed)
    chosen = adata[rows].copy()
    chosen.obs[keys.TOP_UP] = np.asarray(drawn.obs[keys.TOP_UP])
    return chosen
