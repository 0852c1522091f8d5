"""Trace a lineage through a cohort's cells."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData

from cytovi_workflow.analyses.trajectory.markers import fit_trends, rank_drivers
from cytovi_workflow.analyses.trajectory.space import principal_components, standardise
from cytovi_workflow.config.analyses import Trajectory
from cytovi_workflow.core import keys
from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.core.hdf5_names import hdf5_name
from cytovi_workflow.core.neighbours import NeighbourIndex
from cytovi_workflow.sheets.levels import find_levels, listed

MIN_CELLS = 200
KEPT_PER_TIP = 100
EXTENDING_NEIGHBOURS = 5


@dataclass(repr=False)
class Lineage:
    """The tables of `results/trajectory/`."""

    cells: pd.DataFrame
    """One row per cell of the cohort; blank outside the lineage."""
    fates: list[str]
    drivers: pd.DataFrame
    """Per fate, the markers by how closely they follow it."""
    trends: pd.DataFrame
    """Per fate and marker, the curve along pseudotime."""
    components: int
    graph_cells: int
    unlinked: float
    """The share of the chosen cells that no chain of neighbours links to the start."""
    groups: pd.Series
    settings: Trajectory


def fate_column(fate: str) -> str:
    # HDF5 reads a slash in a column's name as a path.
    return hdf5_name(f"fate_{fate}")


def _graph_rows(tips: list[np.ndarray], count: int, seed: int) -> np.ndarray:
    """A uniform draw, plus some cells of the start and of each end, however rare."""
    order = np.random.default_rng(seed).permutation(len(tips[0]))
    return np.unique(
        np.concatenate([order[:count], *(order[t[order]][:KEPT_PER_TIP] for t in tips)])
    )


def trace_lineage(cells: AnnData, groups: pd.Series, settings: Trajectory, seed: int) -> Lineage:
    """`cells` needs X, the corrected layer and `technology`; `groups` names their populations."""
    # Its libraries are an optional extra.
    from cytovi_workflow.analyses.trajectory.ordering import order_cells

    present = list(groups.dropna().unique())
    start, ends, excluded = (
        find_levels(names, present, settings.column)
        for names in (settings.start, settings.ends, settings.exclude)
    )
    named = pd.Index([*start, *ends, *excluded])
    if named.has_duplicates:
        raise WorkflowError(
            f"{listed(named[named.duplicated()])} stands more than once in trajectory.start, "
            "ends and exclude."
        )
    chosen = np.flatnonzero(~groups.isin(excluded))
    if len(chosen) < MIN_CELLS:
        raise WorkflowError(f"A trajectory needs {MIN_CELLS} cells, and there are {len(chosen)}.")
    measured = np.isfinite(cells.X)[chosen]
    values = cells.layers[keys.CORRECTED][chosen]
    standard = standardise(values, measured, cells.obs[keys.TECHNOLOGY].iloc[chosen])
    points = principal_components(standard, settings.components)

    tips = [groups.iloc[chosen].isin(names).to_numpy() for names in [start, *([e] for e in ends)]]
    drawn = _graph_rows(tips, settings.cells, seed)
    at_start, *at_ends = (tip[drawn] for tip in tips)
    ordering = order_cells(
        points[drawn], at_start, dict(zip(ends, at_ends, strict=True)), settings, seed
    )
    on_graph = pd.concat(
        [
            ordering.pseudotime[settings.pseudotime].rename("pseudotime"),
            ordering.pseudotime.add_prefix("pseudotime_"),
            ordering.fates.rename(columns=fate_column),
            ordering.diffusion,
        ],
        axis=1,
    ).reindex(range(len(drawn)))
    _, nearest = NeighbourIndex(points[drawn], seed).search(points, EXTENDING_NEIGHBOURS)
    extended = on_graph.to_numpy(np.float32)[nearest].mean(axis=1)
    extended[drawn] = on_graph
    table = pd.DataFrame(extended, chosen, on_graph.columns)

    placed = table["pseudotime"].notna().to_numpy()
    fates = table.loc[placed, [fate_column(end) for end in ends]].set_axis(ends, axis=1)
    along = (measured[placed], fates, table.loc[placed, "pseudotime"].to_numpy())
    # Technologies measure a marker on different scales, so only standard scores can be pooled.
    pooled = standard if cells.obs[keys.TECHNOLOGY].nunique() > 1 else values
    markers = pd.DataFrame(pooled[placed], columns=cells.var_names)
    return Lineage(
        cells=table.reindex(range(cells.n_obs)).set_axis(cells.obs_names),
        fates=ends,
        drivers=rank_drivers(markers, *along),
        trends=fit_trends(markers, *along),
        components=points.shape[1],
        graph_cells=len(ordering.fates),
        unlinked=1 - placed.mean(),
        groups=groups,
        settings=settings,
    )
