import json
from collections.abc import Callable
from typing import Any

import numpy as np
from anndata import AnnData

from cytovi_workflow.core import keys
from cytovi_workflow.core.errors import WorkflowError, some
from cytovi_workflow.core.markers import marker_key
from cytovi_workflow.ingest import qc
from cytovi_workflow.ingest.transforms import invert
from cytovi_workflow.pl._drawing import shown, sketch
from cytovi_workflow.pp._cohort import matrix, require
from cytovi_workflow.pp._prepare import RECORDS
from cytovi_workflow.report.section import Section
from cytovi_workflow.report.sections import input_figures, mass
from cytovi_workflow.report.sections.spectra import describe_controls, describe_leftovers, searched

MADE_BY = "cw.io.read_cohort or cw.pp.prepare"


def cleaning(adata: AnnData, step: str | None = None) -> Any:
    """The share of each sample that each cleaning step removed.

    Parameters
    ----------
    adata
        From :func:`~cytovi_workflow.io.read_cohort` or :func:`~cytovi_workflow.pp.prepare`.
    step
        Instead, draw where this step cut in each sample, such as `"doublets"`.
    """
    require(adata, "ingest", made_by=MADE_BY)
    records = RECORDS.validate_json(adata.uns["ingest"])
    drawn = {(s.name, name): s for name, own in records.items() for s in own.steps if s.histogram}
    by_sample = {name: own for (kind, name), own in drawn.items() if kind == step}
    if step and not by_sample:
        there = some((kind for kind, _ in drawn), 20) or "none"
        raise WorkflowError(f"No step '{step}' has a histogram. Those that have: {there}.")
    with sketch():
        if step:
            return shown(input_figures.step_ridges(by_sample)[0])
        return shown(input_figures.losses(qc.step_table(records))[0])


def _drawn(adata: AnnData, describe: Callable[[Section, qc.Records], None]) -> Any:
    require(adata, "ingest", made_by=MADE_BY)
    with sketch() as section:
        describe(section, RECORDS.validate_json(adata.uns["ingest"]))
        return section.axes()


def beads(adata: AnnData) -> Any:
    """The CyTOF beads through each run, before and after normalisation."""
    return _drawn(adata, mass.describe_beads)


def barcodes(adata: AnnData) -> Any:
    """The yield and the cut-off of each barcode of a pool, from `cw.io.read_cohort`."""
    return _drawn(adata, mass.describe_barcodes)


def mass_spillover(adata: AnnData) -> Any:
    """The spill between masses that the controls of `cw.io.read_cohort` showed."""
    return _drawn(adata, mass.describe_spillover)


def spectra(adata: AnnData) -> Any:
    """The spectra that the controls of `cw.io.read_cohort` gave, their similarity and spreading."""
    return _drawn(adata, describe_controls)


def compensation_errors(adata: AnnData) -> Any:
    """Pairs of markers that look over- or under-compensated in cells from `cw.io` or `cw.pp`."""

    def describe(section: Section, records: qc.Records) -> None:
        column_of = {marker_key(name): n for n, name in enumerate(adata.var_names)}
        rows, files = adata.obs.groupby(keys.SAMPLE, observed=True).indices, []
        for name in filter(rows.__contains__, searched(records)):
            own = [c for c in records[name].channels if c.role == "marker"]
            own = [channel for channel in own if marker_key(channel.name) in column_of]
            values = matrix(adata[rows[name]])[:, [column_of[marker_key(c.name)] for c in own]]
            files.append((name, [c.name for c in own], [c.transform for c in own], values))
        describe_leftovers(section, files)

    return _drawn(adata, describe)


def transforms(adata: AnnData) -> Any:
    """Each marker's histogram as transformed, from cells that `cw.io` or `cw.pp` returned."""
    require(adata, "transforms", made_by=MADE_BY)
    shown_cells = adata[:: adata.n_obs // qc.POOLED_EVENTS + 1]
    by_panel, values = json.loads(adata.uns["transforms"]), matrix(shown_cells)
    pooled: qc.Pooled = {}
    groups = shown_cells.obs.groupby([keys.TECHNOLOGY, keys.PANEL], observed=True).indices
    for (technology, panel), rows in groups.items():
        for marker, transform in by_panel[panel].items():
            if marker in adata.var_names:
                own = values[rows, adata.var_names.get_loc(marker)]
                raw = invert(own[~np.isnan(own)], transform)
                earlier, first = pooled.get((technology, marker), (raw[:0], transform))
                pooled[technology, marker] = np.r_[earlier, raw], first
    with sketch():
        return shown(input_figures.marker_histograms(pooled, {})[0])
