"""Plots that several sections draw."""

from collections.abc import Iterable, Mapping
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from cytovi_workflow.report.style import DIVERGING, GREY, SEQUENTIAL, panels, short

LEGEND_ROWS = 25
MOST_IN_LEGEND = 50
COLUMNS_PER_BAND = 70
MOST_VECTOR_POINTS = MOST_VECTOR_TILES = 3000


def dots(axes: Any, points: np.ndarray, colour: Any, size: float = 0) -> None:
    size = size or np.clip(12_000 / len(points), 0.8, 10)
    axes.scatter(*points.T, s=size, c=mpl.colors.to_rgba_array(colour), lw=0, rasterized=True)


def umap_by(axes: Any, points: np.ndarray, names: pd.Series, palette: Mapping[str, str]) -> None:
    dots(axes, points, [palette.get(name, GREY) for name in names])
    axes.set(xticks=[], yticks=[], xlabel="UMAP 1", ylabel="UMAP 2")


def name_islands(axes: Any, points: np.ndarray, names: pd.Series) -> None:
    """Write each name on the point nearest its median, which may itself lie between islands."""
    backing = {"boxstyle": "round,pad=0.15", "fc": "w", "alpha": 0.8, "lw": 0}
    for name, own in pd.DataFrame(points).groupby(names.to_numpy()):
        centre = own.loc[np.square(own - own.median()).sum(axis=1).idxmin()]
        axes.text(*centre, name, ha="center", va="center", size=6.5, bbox=backing, in_layout=False)


def name_points(axes: Any, points: np.ndarray, names: Iterable[str]) -> None:
    """Write each name above its point, unless it would run into an earlier one."""
    axes.autoscale_view()
    width, height = axes.get_figure().get_size_inches() * axes.get_position().size
    inches = (axes.transScale + axes.transLimits).transform(points) * [width, height]
    taken: list[tuple[float, float, float]] = []
    for point, (x, y), name in zip(points, inches, names, strict=True):
        reach = 0.03 * len(name)
        # A name near an edge moves inwards.
        shift = min(max(x, reach), width - reach) - x
        x += shift
        if all(abs(x - u) > reach + other or abs(y - v) > 0.14 for u, v, other in taken):
            taken.append((x, y, reach))
            look = {"ha": "center", "size": 6.5, "in_layout": False}
            axes.annotate(name, point, (72 * shift, 4), textcoords="offset points", **look)


def add_legend(figure: Figure, palette: Mapping[str, str], title: str) -> None:
    """Widen the figure by a legend. Past 50 categories colours repeat, and none would help."""
    if len(palette) > MOST_IN_LEGEND:
        return
    width, height = figure.get_size_inches()
    columns = -(-len(palette) // min(LEGEND_ROWS, int(6 * height) - 2))
    names = [short(name) for name in palette]
    figure.set_size_inches(width + columns * (0.5 + 0.06 * max(map(len, names))), height)
    handles = [Line2D([], [], color=colour, marker="o", ls="") for colour in palette.values()]
    options = {"fontsize": 7, "handletextpad": 0.1, "columnspacing": 0.6, "alignment": "left"}
    figure.legend(
        handles,
        names,
        loc="outside right upper",
        ncols=columns,
        title=title,
        frameon=False,
        **options,
    )


def heatmap(
    table: pd.DataFrame,
    unit: str,
    marked: np.ndarray | None = None,
    limits: tuple[float, float] = (0, 1),
) -> Figure:
    """With a dot where `marked`, and grey for NaN. Many columns wrap into bands."""
    low, high = limits
    rows, columns = table.shape
    bands = np.array_split(np.arange(columns), -(-columns // COLUMNS_PER_BAND))
    down, across = [short(n) for n in table.index], [short(n, 20) for n in table.columns]
    size = (
        1.5 + 0.06 * max(map(len, down)) + max(0.15 * len(bands[0]), min(0.24 * columns, 7)),
        max(0.5 + 0.06 * max(map(len, across)) + 0.15 * rows, 1.7, 0.1 * len(unit)),
    )
    figure, grid = panels(len(bands), 1, size)
    scale = mpl.colormaps[DIVERGING if low < 0 else SEQUENTIAL].with_extremes(bad=GREY)
    for axes, band in zip(grid, bands, strict=True):
        edges = np.arange(len(band) + 1) - 0.5, np.arange(rows + 1) - 0.5
        # An edge of each tile's own colour hides the seams that viewers draw between them.
        look = {"rasterized": True} if table.size > MOST_VECTOR_TILES else {"ec": "face", "lw": 0.2}
        mesh = axes.pcolormesh(*edges, table.iloc[:, band], cmap=scale, vmin=low, vmax=high, **look)
        if marked is not None:
            axes.plot(*np.nonzero(marked[:, band].T), "o", ms=3, mfc="w", mec="k", mew=0.4)
        axes.set_xticks(range(len(band)), [across[i] for i in band], rotation=90, size=7)
        axes.set_yticks(range(rows), down, size=7)
        axes.set(xlim=edges[0][[0, -1]], ylim=edges[1][[-1, 0]])
        axes.set(xlabel=table.columns.name, ylabel=table.index.name)
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
    shrink = min(1, 2.2 / figure.get_figheight())
    figure.colorbar(
        mesh, ax=grid, label=unit, ticks=[low, (low + high) / 2, high], shrink=shrink, pad=0.02
    )
    return figure
