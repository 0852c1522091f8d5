"""The figures of a comparison. Each is drawn from the table that is saved beside it."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from cytovi_workflow.report import plots
from cytovi_workflow.report.style import (
    DIVERGING,
    GREY,
    OKABE_ITO,
    colours,
    panels,
    short,
)

MOST_PANELS = 12
MOST_LABELS = 8


def spoken(name: str) -> str:
    return f"cluster {name}" if name.isdecimal() else name


def volcano(table: pd.DataFrame, names: list[str], effect: str, fdr: float) -> Figure:
    """One panel per contrast. `names` are the columns that label a point."""
    contrasts = list(table.dropna(subset="p").groupby("contrast"))[:MOST_PANELS]
    figure, axes = panels(len(contrasts), columns=3, size=(4.2, 3.4))
    for axis, (contrast, rows) in zip(axes, contrasts, strict=True):
        rows = rows.assign(height=-np.log10(rows["p"].clip(1e-300)), called=rows["fdr"] <= fdr)
        colour = np.where(rows["effect"] > 0, OKABE_ITO[5], OKABE_ITO[0])
        imputed = rows["imputed"] if "imputed" in rows else pd.Series(False, rows.index)
        edge = np.where(rows["called"], colour, GREY)
        face = np.where(imputed, "none", edge)
        axis.scatter(rows["effect"], rows["height"], 12, face, edgecolors=edge, rasterized=True)
        axis.axvline(0, color=GREY, linewidth=0.5)
        axis.margins(0.15)
        best = rows[rows["called"]].nsmallest(MOST_LABELS, "p")
        texts = [short(": ".join(row)) for row in best[names].to_numpy()]
        plots.name_points(axis, best[["effect", "height"]].to_numpy(), texts)
        axis.set(title=short(contrast, 45), xlabel=effect, ylabel="-log10 p")
    return figure


def frequencies(
    table: pd.DataFrame, kind: str, order: list[str], across: str, palette: dict[str, str]
) -> Figure:
    """One panel per group of cells and one point per donor; lines join a pair."""
    shown = order[:MOST_PANELS]
    continuous = pd.api.types.is_numeric_dtype(table["group"])
    groups = [] if continuous else list(dict.fromkeys(table["group"]))
    width = max(1.7, 0.35 * len(groups))
    figure, axes = panels(len(shown), columns=max(1, int(10.5 / width)), size=(width, 1.9))
    for axis, name in zip(axes, shown, strict=True):
        rows = table[table[kind] == name]
        x, colour = rows["group"], OKABE_ITO[0]
        if groups:
            jitter = np.random.default_rng(0).uniform(-0.15, 0.15, len(rows))
            x = rows["group"].map(groups.index) + jitter
            colour = rows["group"].map(palette).fillna("#555555")
            slant = {"rotation": 40, "ha": "right"} if len("".join(groups)) > 18 else {}
            axis.set_xticks(range(len(groups)), [short(group, 20) for group in groups], **slant)
            axis.set_xlim(-0.5, len(groups) - 0.5)
            medians = rows.groupby("group")["percent"].median()[groups]
            axis.plot(range(len(groups)), medians, "k_", markersize=18, zorder=3)
        for _, pair in rows.assign(x=x).dropna(subset="pair").sort_values("x").groupby("pair"):
            axis.plot(pair["x"], pair["percent"], color=GREY, linewidth=0.5, zorder=1)
        axis.scatter(x, rows["percent"], 9, colour, linewidths=0, zorder=2, clip_on=False)
        axis.set_ylim(0, 1.1 * rows["percent"].max() or 1)
        axis.locator_params("y" if groups else "both", nbins=3)
        axis.set_title(short(spoken(name), 20))
    figure.supylabel("% of events", size=8)
    figure.supxlabel(across, size=8)
    return figure


def scores_on_umap(table: pd.DataFrame, scores: dict[str, str], clusters: str, unit: str) -> Figure:
    """One panel per score, given as title and column, and one for the DA clusters."""
    shown = list(scores.items())[:MOST_PANELS]
    figure, axes = panels(len(shown) + 1, columns=3, size=(4, 3.4))
    dots = {"s": float(np.clip(40_000 / len(table), 1, 12)), "linewidths": 0, "rasterized": True}
    for axis, (title, column) in zip(axes, shown, strict=False):
        # A floor on the range, so that a cohort with no difference looks like one.
        limit = max(table[column].abs().quantile(0.998), 1.5)
        rows = table.iloc[table[column].abs().argsort()]
        points = axis.scatter(
            rows["umap_1"], rows["umap_2"], c=rows[column], cmap=DIVERGING, **dots
        )
        points.set_clim(-limit, limit)
        figure.colorbar(points, ax=axis, label=unit, shrink=0.7)
        axis.set(title=short(title, 40), facecolor="#E6E6E6")
    names = table[clusters].astype(str)
    umap = table[["umap_1", "umap_2"]].to_numpy()
    plots.umap_by(axes[-1], umap, names, colours(names))
    plots.name_islands(axes[-1], umap, names)
    axes[-1].set_title("DA clusters")
    for axis in axes:
        axis.set(xticks=[], yticks=[], xlabel="UMAP 1", ylabel="UMAP 2")
    return figure
