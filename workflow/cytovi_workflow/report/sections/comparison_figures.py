"""The figures of a comparison. Each is drawn from the table that is saved beside it."""

from collections.abc import Mapping
from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import stats

from cytovi_workflow.report import plots
from cytovi_workflow.report.contents import Scale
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


def volcano(table: pd.DataFrame, effect: str, fdr: float) -> Figure:
    """One panel per contrast."""
    contrasts = list(table.dropna(subset="p").groupby("contrast"))[:MOST_PANELS]
    figure, axes = panels(len(contrasts), columns=3, size=(4.2, 3.4))
    for axis, (contrast, rows) in zip(axes, contrasts, strict=True):
        rows = rows.assign(height=-np.log10(rows["p"].clip(1e-300)), called=rows["fdr"] <= fdr)
        colour = np.where(rows["effect"] > 0, OKABE_ITO[5], OKABE_ITO[0])
        imputed = rows["imputed"] if "imputed" in rows else pd.Series(False, rows.index)
        edge = np.where(rows["called"], colour, GREY)
        face = np.where(imputed, "none", edge)
        is_dense = len(rows) > plots.MOST_VECTOR_POINTS
        axis.scatter(rows["effect"], rows["height"], 12, face, edgecolors=edge, rasterized=is_dense)
        axis.axvline(0, color=GREY, linewidth=0.5)
        axis.margins(0.15)
        best = rows[rows["called"]].nsmallest(MOST_LABELS, "p")
        texts = [short(": ".join(row), 34) for row in best.filter(["name", "marker"]).to_numpy()]
        plots.name_points(axis, best[["effect", "height"]].to_numpy(), texts)
        axis.set(title=short(contrast, 45), xlabel=effect, ylabel="-log10 p")
    return figure


def _title(name: object, rows: pd.DataFrame) -> str:
    lines = fill(short(name, 56).replace("(cluster ", "(cluster\N{NO-BREAK SPACE}"), 26)
    return f"{lines}\nFDR {rows['fdr'].iloc[0]:.2g}"


def _by_group(axis: Any, rows: pd.DataFrame, palette: Mapping[str, str], paired: bool) -> None:
    groups = list(rows["group"].cat.categories)
    x = rows["group"].cat.codes + np.random.default_rng(0).uniform(-0.15, 0.15, len(rows))
    slant = {"rotation": 40, "ha": "right"} if len("".join(groups)) > 18 else {}
    axis.set_xticks(range(len(groups)), [short(group, 20) for group in groups], **slant)
    axis.set_xlim(-0.5, len(groups) - 0.5)
    means = rows.groupby("group", observed=False)["value"].mean()
    axis.plot(range(len(groups)), means, "k_", markersize=18, zorder=3)
    if paired:
        _join_pairs(axis, rows.assign(x=x))
    colour = rows["group"].astype(str).map(palette)
    axis.scatter(x, rows["value"], 9, colour, linewidths=0, zorder=2, clip_on=False)


def _join_pairs(axis: Any, rows: pd.DataFrame) -> None:
    """As one line with gaps, which is quick for a thousand donors too."""
    rows = rows.sort_values(["block", "x"])
    gaps = np.flatnonzero(np.diff(rows["block"])) + 1
    line = np.insert(rows[["x", "value"]].to_numpy(float), gaps, np.nan, axis=0)
    axis.plot(*line.T, color=GREY, linewidth=0.5, zorder=1)


def donor_values(
    table: pd.DataFrame,
    factors: Mapping[str, list[str]],
    palette: Mapping[str, str],
    unit: str,
    paired: bool,
) -> Figure:
    """One panel per `name` and one point per donor, across its `slope` or else its `group`."""
    groups, has_slope = list(palette), "slope" in table
    width = max(1.75, 0 if has_slope else 0.35 * len(groups))
    shown = table.groupby("name", sort=False)
    figure, axes = panels(len(shown), columns=max(1, int(10.5 / width)), size=(width, 2.3))
    for axis, (name, rows) in zip(axes, shown, strict=True):
        if has_slope:
            colour = rows["group"].astype(str).map(palette) if groups else OKABE_ITO[0]
            if paired:
                _join_pairs(axis, rows.assign(x=rows["slope"]))
            axis.scatter(rows["slope"], rows["value"], 9, colour, linewidths=0, zorder=2)
        else:
            _by_group(axis, rows, palette, paired)
        axis.collections[-1].set_rasterized(len(table) > plots.MOST_VECTOR_POINTS)
        if unit.startswith("%"):
            axis.set_ylim(0, 1.1 * rows["value"].max() or 1)
        axis.locator_params("both" if has_slope else "y", nbins=3)
        axis.set_title(_title(name, rows), size=7.5)
    if has_slope and groups:
        plots.add_legend(figure, palette, "")
    figure.supylabel(unit, size=8)
    across = [name for name, levels in factors.items() if not (has_slope and levels)]
    figure.supxlabel(short(", ".join(across), 60), size=8)
    return figure


def survival_curve(time: np.ndarray, event: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The Kaplan-Meier estimate, from time 0."""
    curve = stats.ecdf(stats.CensoredData.right_censored(time, event == 0)).sf
    return np.append(0, curve.quantiles), np.append(1, curve.probabilities)


def kaplan_meier(table: pd.DataFrame, time: str) -> Figure:
    """One panel per `name`, with the donors split at the median of their `value`."""
    shown = table.groupby("name", sort=False)
    figure, axes = panels(len(shown), columns=4, size=(2.5, 2.1))
    for axis, (name, rows) in zip(axes, shown, strict=True):
        for is_high, own in rows.groupby(rows["value"] > rows["value"].median()):
            colour, side = (OKABE_ITO[5], "high") if is_high else (OKABE_ITO[0], "low")
            times, left = survival_curve(own["time"].to_numpy(), own["event"].to_numpy())
            axis.step(times, left, where="post", color=colour, lw=1, label=f"{side} ({len(own)})")
            censored = own["time"][own["event"] == 0]
            heights = left[np.searchsorted(times, censored, "right") - 1]
            axis.plot(censored, heights, "|", color=colour, markersize=5)
        axis.set(ylim=(0, 1.03), xlim=(0, None), yticks=[0, 0.5, 1])
        axis.set_title(_title(name, rows), size=7.5)
        axis.legend(loc="upper right", frameon=False, fontsize=7, handlelength=1)
    figure.supylabel("share without the event", size=8)
    figure.supxlabel(short(time), size=8)
    return figure


def scores_on_umap(
    table: pd.DataFrame, scores: dict[str, str], clusters: str, scales: Mapping[str, Scale]
) -> Figure:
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
        words = scales[column]
        unit = words.title.split(",")[0]
        bar = figure.colorbar(points, ax=axis, label=unit, shrink=0.7, pad=0.08)
        bar.ax.set_title(fill(short(words.high, 40), 14), size=7)
        bar.ax.set_xlabel(fill(short(words.low, 40), 14), size=7)
        axis.set(title=short(title, 40), facecolor="#E6E6E6")
    names = table[clusters].astype(str)
    umap = table[["umap_1", "umap_2"]].to_numpy()
    plots.umap_by(axes[-1], umap, names, colours(names))
    plots.name_islands(axes[-1], umap, names)
    axes[-1].set_title("DA clusters")
    for axis in axes:
        axis.set(xticks=[], yticks=[], xlabel="UMAP 1", ylabel="UMAP 2")
    return figure
