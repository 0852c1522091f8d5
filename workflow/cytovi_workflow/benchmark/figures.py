"""The plots that the benchmarks share."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from cytovi_workflow.benchmark.plan import OURS
from cytovi_workflow.report import plots, style

TITLES = {
    "uncorrected": "Uncorrected",
    OURS: "CytoVI",
    "harmony": "Harmony",
    "cycombine": "cyCombine",
    "cytonorm": "CytoNorm",
    "fastmnn": "MNN (scranpy)",
    "stock_cytovi": "Stock CytoVI",
    "mario": "MARIO",
    "knn": "kNN",
    "cytofmerge": "CyTOFmerge",
    "boosted_trees": "Boosted trees",
    "factor_analysis": "Factor analysis",
}
SCIB_MEASURES = {
    "total": "scIB total",
    "bio_conservation": "Bio conservation",
    "batch_correction": "Batch correction",
    "ilisi": "iLISI",
}


def titled(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(method=table["method"].map(TITLES))


def bars(table: pd.DataFrame, by: str, measures: Mapping[str, str]) -> Figure:
    """A panel per measure, with a bar for each group's mean and a dot for each of its rows."""
    shown = {name: title for name, title in measures.items() if name in table}
    position, groups = pd.factorize(table[by])
    figure, axes = style.panels(len(shown), 3, (3, 0.9 + 0.2 * len(groups)))
    colours = [style.OKABE_ITO[0] if g.startswith(TITLES[OURS]) else style.GREY for g in groups]
    for index, (axis, (name, title)) in enumerate(zip(axes, shown.items(), strict=True)):
        means = table[name].groupby(position).mean()
        axis.barh(means.index, means, color=colours)
        for absent in means.index[means.isna()]:
            axis.text(
                0.02, absent, "not measured", va="center", transform=axis.get_yaxis_transform()
            )
        if len(table) > len(groups):
            axis.plot(table[name], position, ".", color="black", markersize=3)
        axis.set_yticks(range(len(groups)), groups if index % 3 == 0 else [""] * len(groups))
        axis.set(xlabel=title, ylim=(len(groups) - 0.4, -0.6))
    return figure


def lines(
    table: pd.DataFrame, x: str, measures: Mapping[str, str], by: str | None = None, **scales: Any
) -> Figure:
    """A panel per measure, with a line through each group's means. `scales` go to `Axes.set`."""
    shown = {name: title for name, title in measures.items() if name in table}
    figure, axes = style.panels(len(shown), 3)
    groups = table[by].astype(str) if by else pd.Series("", table.index)
    for axis, (name, title) in zip(axes, shown.items(), strict=True):
        for group, colour in style.colours(groups).items():
            own = table[groups == group]
            axis.plot(own.groupby(x)[name].mean(), color=colour, label=group)
            axis.plot(own[x], own[name], ".", color=colour)
        axis.set(ylabel=title, **scales)
    if by:
        handles, labels = axes[0].get_legend_handles_labels()
        figure.legend(handles, labels, title=by.capitalize(), loc="outside right upper")
        figure.set_figwidth(figure.get_figwidth() + 1.2)
    return figure


def heatmap(table: pd.DataFrame, rows: str, columns: str, value: str, title: str) -> Figure:
    """Means of `value`, for the 40 `columns` with the largest values."""
    grid = table.pivot_table(value, rows, columns, sort=False)
    grid = grid[grid.max().nlargest(40).index]
    return plots.heatmap(grid, title, limits=(0, np.ceil(10 * grid.max(axis=None)) / 10 or 1))


def runtime(results: pd.DataFrame) -> Figure:
    measures = {"seconds": "Seconds", "peak_mb": "Peak memory (MB)"}
    done = titled(results[results["status"] == "ok"])
    return lines(done, "cells", measures, "method", xlabel="Cells", xscale="log", yscale="log")


def variation(points: pd.DataFrame) -> Figure:
    groups = titled(points).groupby(["method", "per"], sort=False)
    figure, axes = style.panels(len(groups), 2)
    for axis, ((method, per), own) in zip(axes, groups, strict=True):
        look = {"s": 1, "alpha": 0.2} if per == "cell" else {"s": 10}
        axis.scatter(own["measured"], own["predicted"], rasterized=True, **look)
        axis.axline((0, 0), slope=1, color="black", linewidth=0.6, linestyle=":")
        axis.set(title=f"{method}, per {per}", xlabel="Measured CV", ylabel="Predicted CV")
    return figure
