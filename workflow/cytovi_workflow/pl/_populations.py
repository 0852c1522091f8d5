from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from anndata import AnnData

from cytovi_workflow.core import keys
from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.pl._drawing import plotted, shown, sketch
from cytovi_workflow.populations.cell_typing import Typing
from cytovi_workflow.pp._cohort import GATES, as_cohort, as_text, column, require
from cytovi_workflow.report.cells import PlottedCells
from cytovi_workflow.report.plots import MOST_IN_LEGEND
from cytovi_workflow.report.sections import gates as gate_section
from cytovi_workflow.report.sections import populations
from cytovi_workflow.sheets.levels import find_name
from cytovi_workflow.tl._mapping import DRIFT


def _grouped(
    adata: AnnData, by: str | None, argument: str, most: int | None = None
) -> tuple[PlottedCells, str]:
    """Results of release 0.2.0 may have clusters alone."""
    if by is None:
        by = keys.CELL_TYPE if keys.CELL_TYPE in adata.obs else keys.CLUSTER
        require(adata, by, made_by="cw.tl.populations")
    if column(adata, by, argument).dtype.kind == "f" and adata.obs[by].nunique() > MOST_IN_LEGEND:
        raise WorkflowError(f"'{by}' holds numbers, not names. scanpy's plots can draw those.")
    cells = plotted(adata, most=most)
    # The levels of all cells, drawn or not, decide the colours.
    levels = as_text(adata.obs[by]).cat.categories
    cells.obs = cells.obs.assign(**{by: as_text(cells.obs[by]).cat.set_categories(levels)})
    return cells, by


def heatmap(adata: AnnData, groupby: str | None = None) -> Any:
    """Each population's mean of each marker, with a dendrogram and the populations' shares.

    Parameters
    ----------
    adata
        Cells that have been through :func:`~cytovi_workflow.tl.populations`. To draw only some
        markers, pass `adata[:, markers]`.
    groupby
        `lineage`, `cell_type` (the default), `cluster`, or any other column of `obs`.
    """
    is_named = groupby == keys.CLUSTER and keys.CLUSTER_NAME in adata.obs
    cells, groupby = _grouped(adata, keys.CLUSTER_NAME if is_named else groupby, "groupby")
    with sketch():
        return shown(populations.population_heatmap(cells, groupby)[0])


def umap(adata: AnnData, color: str | None = None) -> Any:
    """The UMAP in the report's colours. To colour it by a marker, use `scanpy.pl.umap`.

    Parameters
    ----------
    adata
        Cells that have been through :func:`~cytovi_workflow.tl.populations`.
    color
        `lineage`, `cell_type` (the default), `cluster`, or another column of names in `obs`.
    """
    require(adata, keys.UMAP, made_by="cw.tl.populations")
    cells, color = _grouped(adata, color, "color", populations.UMAP_CELLS)
    with sketch():
        return shown(populations.population_map(cells, color)[0])


def gates(adata: AnnData, cell_types: str | Sequence[str] | None = None) -> Any:
    """The gate behind each cell type, among the cells of its parent.

    Parameters
    ----------
    adata
        Cells that have been through :func:`~cytovi_workflow.tl.populations`, with all markers.
    cell_types
        The types to draw. Default: all.
    """
    require(adata, GATES, made_by="cw.tl.populations")
    gating = Typing.model_validate_json(adata.uns[GATES]).gating
    cells = plotted(adata, most=gate_section.GATED_CELLS)
    if not np.isin(gating.markers, cells.markers).all():
        raise WorkflowError("The gates need all the markers that cw.tl.populations was given.")
    views = {view.name: view for view in gate_section.gate_views(cells, gating)}
    if not views:
        raise WorkflowError("No cell type could be gated with this panel's markers.")
    wanted = [cell_types] if isinstance(cell_types, str) else cell_types or list(views)
    chosen = [views[find_name(name, views, "a gated cell type")] for name in wanted]
    with sketch():
        return shown(gate_section.gate_figure(cells, chosen[: gate_section.MOST_PANELS])[0])


def drift(adata: AnnData) -> Any:
    """Each sample's distance from the reference, from :func:`~cytovi_workflow.tl.map_reference`."""
    from cytovi_workflow.report.sections.mapping import drift_figure

    require(adata, DRIFT, made_by="cw.tl.map_reference")
    with sketch():
        return shown(drift_figure(adata.uns[DRIFT]))


def on_reference(adata: AnnData, reference: str | Path) -> Any:
    """The cells of :func:`~cytovi_workflow.tl.map_reference` beside those of their reference."""
    from cytovi_workflow.reference.atlas import Atlas
    from cytovi_workflow.report.sections.mapping import show_umap

    require(adata, keys.NOVELTY, made_by="cw.tl.map_reference")
    with sketch() as section:
        show_umap(section, as_cohort(adata), Atlas.load(Path(reference)), seed=0)
        return section.axes()
