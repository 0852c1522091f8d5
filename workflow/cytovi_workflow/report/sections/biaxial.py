"""Pairs of markers before and after correction: some distortions show only in two dimensions."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from cytovi_workflow.core.errors import WorkflowError, some
from cytovi_workflow.core.markers import marker_key
from cytovi_workflow.report.cells import PlottedCells
from cytovi_workflow.report.plots import add_legend, dots
from cytovi_workflow.report.sections.distances import FEWEST_CELLS
from cytovi_workflow.report.style import panels, short

GATES = [("CD4", "CD8"), ("CD3", "CD19"), ("CD14", "CD16"), ("CD45RA", "CCR7"), ("CD3", "CD56")]
USUAL_GATES = 2
PAIRS_PER_FIGURE = 4
POINTS = 5000
Pair = tuple[int, int]


def chosen_pairs(cells: PlottedCells, wanted: Sequence[tuple[str, str]]) -> list[Pair]:
    columns = {marker_key(name): index for index, name in enumerate(cells.markers)}

    def find(name: str) -> int:
        if marker_key(name) not in columns:
            close = get_close_matches(name, cells.markers, 5, cutoff=0)
            raise WorkflowError(f"report.biaxial: no marker is '{name}'. Closest: {some(close)}.")
        return columns[marker_key(name)]

    pairs = [(find(x), find(y)) for x, y in wanted]
    for names, pair in zip(wanted, pairs, strict=True):
        if not cells.measured[:, pair].all(axis=1).any():
            raise WorkflowError(f"report.biaxial: no sample measured both of {some(names)}.")
    return pairs


def default_pairs(cells: PlottedCells, kind: str) -> list[Pair]:
    """Usual gates, then the pairs whose correlation the correction changed most."""
    groups = sum(cells.measured[rows].any(axis=0) for rows in cells.rows_by(kind).values())
    comparable = cells.measured[:POINTS] & (groups > 1)
    before, after = (
        pd.DataFrame(x[:POINTS]).where(comparable).corr(min_periods=FEWEST_CELLS)
        for x in (cells.before, cells.after)
    )
    change = (after - before).abs().stack().sort_values(ascending=False, kind="stable")
    columns = {marker_key(name): index for index, name in enumerate(cells.markers)}
    gates = [(columns.get(marker_key(x), -1), columns.get(marker_key(y), -1)) for x, y in GATES]
    pairs = [pair for pair in gates if pair in change.index][:USUAL_GATES]
    for x, y in change.index:
        if len(pairs) < PAIRS_PER_FIGURE and x != y and not any({x, y} & {*p} for p in pairs):
            pairs.append((x, y))
    return pairs


def biaxial_plots(
    cells: PlottedCells, pairs: Sequence[Pair], kind: str, palette: Mapping[str, str]
) -> tuple[Figure, pd.DataFrame]:
    """A column per pair, of the first cells that measured both its markers."""
    figure, grid = panels(2 * len(pairs), len(pairs), (2.5, 2.4))
    tables = []
    for index, pair in enumerate(pairs):
        rows = np.flatnonzero(cells.measured[:, pair].all(axis=1))[:POINTS]
        names, (x, y) = cells.obs[kind].iloc[rows], (cells.markers[column] for column in pair)
        stages = {
            "before": cells.before[np.ix_(rows, pair)],
            "after": cells.after[np.ix_(rows, pair)],
        }
        low, high = np.quantile(np.vstack([*stages.values()]), [0.001, 0.999], axis=0)
        margin = 0.05 * (high - low) + 1e-3
        limits = np.column_stack([low - margin, high + margin])
        table = pd.DataFrame({"x_marker": x, "y_marker": y, kind: names.to_numpy()})
        for axes, (stage, points) in zip(grid[index :: len(pairs)], stages.items(), strict=True):
            dots(axes, points, [palette[name] for name in names], 1.2)
            axes.set(title=stage, xlabel=short(x), ylabel=short(y), xlim=limits[0], ylim=limits[1])
            axes.locator_params(nbins=3)
            table[[f"x_{stage}", f"y_{stage}"]] = points
        tables.append(table)
    add_legend(figure, palette, kind)
    return figure, pd.concat(tables)
