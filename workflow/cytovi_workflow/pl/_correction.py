from collections.abc import Sequence
from typing import Any

import numpy as np
from anndata import AnnData

from cytovi_workflow.core import keys
from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.pl._drawing import plotted, shown, sketch
from cytovi_workflow.pp._cohort import as_text, column, require
from cytovi_workflow.report.cells import PlottedCells
from cytovi_workflow.report.sections import biaxial as pairs_of_markers
from cytovi_workflow.report.sections import correction
from cytovi_workflow.report.sections.cohort import describe_imputed
from cytovi_workflow.report.sections.model import training_curves
from cytovi_workflow.report.style import colours
from cytovi_workflow.tl import Model


def _compared(adata: AnnData, by: str | None, seed: int) -> tuple[PlottedCells, str, Any]:
    require(adata, keys.CORRECTED, made_by="cw.tl.integrate")
    cells = plotted(adata, seed).uniform()
    if by:
        column(adata, by, "by")
        cells.obs = cells.obs.assign(**{by: as_text(cells.obs[by])})
        cells = cells[np.flatnonzero(cells.obs[by].notna())]
    by = by or next(iter(correction.varying_columns(cells.obs)), keys.BATCH)
    return cells, by, colours(cells.obs[by].cat.categories)


def before_and_after(adata: AnnData, by: str | None = None, *, seed: int = 0) -> Any:
    """UMAPs before and after correction, coloured by batch and by cluster.

    Parameters
    ----------
    adata
        Cells that have been through :func:`~cytovi_workflow.tl.populations`.
    by
        Another column of `obs` to colour by.
    seed
        Picks the cells that are drawn.
    """
    require(adata, keys.LATENT, made_by="cw.tl.integrate")
    require(adata, keys.UMAP, keys.CLUSTER, made_by="cw.tl.populations")
    cells, by, palette = _compared(adata, by, seed)
    with sketch() as section:
        correction.show_umaps(section, cells[: correction.UMAP_CELLS], by, palette, seed)
        return section.axes()


def histograms(adata: AnnData, by: str | None = None) -> Any:
    """Each marker's histogram per batch, before and after correction.

    Parameters
    ----------
    adata
        Cells that :func:`~cytovi_workflow.tl.integrate` has corrected. To draw only some
        markers, pass `adata[:, markers]`.
    by
        Another column of `obs` whose groups get a curve each.
    """
    cells, by, palette = _compared(adata, by, 0)
    if not list(palette)[1:]:
        raise WorkflowError(f"There is only one {by}. Name another column to compare with `by`.")
    with sketch() as section:
        correction.show_markers(section, cells, by, palette)
        return section.axes()


def biaxial(
    adata: AnnData,
    pairs: Sequence[tuple[str, str]] | None = None,
    by: str | None = None,
    *,
    seed: int = 0,
) -> Any:
    """Pairs of markers before and after correction, in cells that measured both.

    Parameters
    ----------
    adata
        Cells that :func:`~cytovi_workflow.tl.integrate` has corrected.
    pairs
        Such as `[("CD4", "CD8")]`. Default: usual gates, then the pairs that changed most.
    by
        A column of `obs` to colour by. Default: the batch.
    seed
        Picks the cells that are drawn.
    """
    cells, by, palette = _compared(adata, by, seed)
    if pairs and any(isinstance(pair, str) or len(pair) != 2 for pair in pairs):
        raise WorkflowError("Give a list of pairs of markers, such as [('CD4', 'CD8')].")
    if pairs:
        chosen = pairs_of_markers.chosen_pairs(cells, pairs)
    elif not (chosen := pairs_of_markers.default_pairs(cells, by)):
        raise WorkflowError("Name the markers to draw, such as pairs=[('CD4', 'CD8')].")
    with sketch():
        return shown(pairs_of_markers.biaxial_plots(cells, chosen, by, palette)[0])


def sample_distances(adata: AnnData) -> Any:
    """How far each sample lies from the median sample in each marker, after correction."""
    with sketch() as section:
        correction.describe_outliers(section, plotted(adata).uniform())
        return section.axes()


def panels(adata: AnnData) -> Any:
    """Which markers each panel measured, and how reliably the others are imputed."""
    require(adata, keys.CORRECTED, made_by="cw.tl.integrate")
    cells = plotted(adata)
    if cells.var[keys.BACKBONE].all():
        raise WorkflowError("Every cell measured every marker, so none is imputed.")
    with sketch() as section:
        describe_imputed(section, cells)
        return section.axes()


def training(model: Model) -> Any:
    """The training curves of the model that :func:`~cytovi_workflow.tl.integrate` returned."""
    with sketch():
        return shown(training_curves(model.history))
