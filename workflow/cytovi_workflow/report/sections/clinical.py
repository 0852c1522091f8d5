"""The report's section on clinical read-outs."""

import re
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.backends.backend_agg import FigureCanvasAgg
from sklearn.tree import DecisionTreeClassifier, plot_tree

from cytovi_workflow.analyses.clinical.classifier import REPEATS, Classified
from cytovi_workflow.analyses.clinical.readouts import (
    DETECTED,
    GATE,
    MODEL,
    NOT_MEASURED,
    UNDETECTABLE,
)
from cytovi_workflow.config.analyses import Clinical, Outcome
from cytovi_workflow.report.plots import add_legend, name_points
from cytovi_workflow.report.section import Section
from cytovi_workflow.report.style import colours, panels, short

NAMED_SAMPLES, NAMED_POINTS = 40, 12
SHOWN_POPULATIONS = 24
METHOD_NAMES = {MODEL: "the model's populations", GATE: "the manual gate"}


def _as_percent(axis: Any) -> tuple[float, float]:
    """Label a log axis of shares, and return limits that hold at least two labels."""
    axis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    axis.set_minor_formatter("")
    axis.axes.autoscale_view()
    # The axis of a population that no sample has is empty, and still spans zero.
    view = axis.get_view_interval()
    low, high = np.log10(view) if view[0] > 0 else (-2.0, 0.0)
    return 10 ** min(np.floor(low), -1), 10 ** min(np.ceil(high), max(high, 0))


def _each_population(readouts: pd.DataFrame, size: tuple[float, float]) -> tuple[Any, list[Any]]:
    """A figure, and an axis with its rows for each population; the manual gate is always shown."""
    names = readouts.loc[readouts["method"] == MODEL, "population"].unique()[:SHOWN_POPULATIONS]
    shown = readouts[readouts["population"].isin(names) | (readouts["method"] == GATE)]
    parts = [rows for _, rows in shown.groupby(["method", "population"], sort=False)]
    figure, axes = panels(len(parts), size=size)
    for ax, rows in zip(axes, parts, strict=True):
        found = (rows["status"] == DETECTED).sum()
        ax.set_title(f"{rows['population'].iloc[0]}: detected in {found} of {len(rows)}")
    return figure, list(zip(axes, parts, strict=True))


def _shares(section: Section, readouts: pd.DataFrame, palette: dict[str, str]) -> None:
    figure, parts = _each_population(readouts, (3.6, 3))
    for ax, rows in parts:
        rows = rows.sort_values(["share", "detection_limit"], na_position="first").reset_index()
        for outcome, part in rows.groupby("outcome"):
            colour = palette[outcome]
            ax.vlines(part.index, part["share_low"], part["share_high"], color=colour, lw=1)
            ax.scatter(part.index, part["share"], s=12, color=colour)
            below = part[part["status"] == UNDETECTABLE]
            ax.scatter(
                below.index, below["detection_limit"], s=16, marker="v", fc="none", ec=colour
            )
        named = rows["sample"] if len(rows) <= NAMED_SAMPLES else rows["sample"][:0]
        ax.set_xticks(named.index, [short(name, 16) for name in named], rotation=90, fontsize=6)
        ax.set(yscale="log", ylabel="Share")
        ax.set_ylim(_as_percent(ax.yaxis))
    add_legend(figure, palette, "Outcome")
    caption = (
        "Each sample's share with its exact 95% interval. A triangle marks the detection limit of "
        "a sample in which the population is undetectable."
    )
    section.figure("shares", figure, readouts, caption)


def _ratios(
    section: Section, readouts: pd.DataFrame, palette: dict[str, str], ratio: tuple[str, str]
) -> None:
    figure, parts = _each_population(readouts, (3.6, 3))
    for ax, rows in parts:
        rows = rows.dropna(subset=["share", "log2_ratio"])
        ax.margins(0.12)
        ax.axhline(0, color="0.8", lw=1, zorder=0)
        for outcome, part in rows.groupby("outcome"):
            ax.scatter(part["share"], part["log2_ratio"], s=16, color=palette[outcome])
        ax.set(xscale="log", xlabel="Share", ylabel=f"log2({ratio[0]} / {ratio[1]})")
        ax.set_xlim(_as_percent(ax.xaxis))
        named = rows.sort_values("log2_ratio", key=abs, ascending=False)[:NAMED_POINTS]
        texts = [short(name, 14) for name in named["sample"]]
        name_points(ax, named[["share", "log2_ratio"]].to_numpy(float), texts)
    add_legend(figure, palette, "Outcome")
    caption = "Share against the ratio of measured intensities, in samples where it is detected."
    section.figure("share_and_ratio", figure, readouts, caption)


def _tree(section: Section, tree: DecisionTreeClassifier) -> None:
    figure, (ax,) = panels(size=(max(4, 1.5 * tree.get_n_leaves()), 1.2 + tree.get_depth()))
    FigureCanvasAgg(figure)  # plot_tree measures its text.
    names = list(tree.feature_names_in_)
    classes = ["negative", "positive"]
    plot_tree(
        tree,
        ax=ax,
        feature_names=names,
        class_names=classes,
        impurity=False,
        precision=5,
        fontsize=7,
    )
    for box in ax.texts:  # The values are class weights, which would be read as counts.
        box.set_text(re.sub(r"value = .*\n", "", box.get_text()))
    used = pd.DataFrame({"read_out": names, "importance": tree.feature_importances_})
    section.figure("tree", figure, used, "The tree fitted on all samples with a known outcome.")


def describe_readouts(section: Section, readouts: pd.DataFrame, settings: Clinical) -> None:
    section.caution("The clinical read-outs are for research, and not validated for diagnosis.")
    if lacking := (readouts["status"] == NOT_MEASURED).sum():
        section.caution(f"{lacking} samples lack a marker of the manual gate, and were not gated.")
    readouts = readouts.fillna({"outcome": "no outcome given"})
    palette = colours(readouts["outcome"])
    _shares(section, readouts, palette)
    if settings.ratio and readouts["log2_ratio"].notna().any():
        _ratios(section, readouts, palette, settings.ratio)
    if settings.population:
        rows = readouts[readouts["method"] == MODEL]
        found = (rows["status"] == DETECTED).sum()
        name = rows["population"].iloc[0]
        section.finding("other", f"{name} is detected in {found} of {len(rows)} samples.")
    ratio = ", and the ratio of mean measured {} to {} intensity in it,"
    section.method(
        f"A population's share{ratio.format(*settings.ratio) if settings.ratio else ''} was taken "
        f"from all retained events of each sample; under {settings.min_events} events it was "
        "called undetectable."
    )


def describe_trees(
    section: Section, trees: dict[str, Classified], scores: pd.DataFrame, settings: Outcome
) -> None:
    _tree(section, trees[MODEL].tree)
    section.table("classifier", scores, "AUC of the tree, and its range over repeats.")
    for evaluation, rows in scores.groupby("evaluation", sort=False):
        aucs = " and ".join(f"{r.auc:.2f} from {METHOD_NAMES[r.method]}" for r in rows.itertuples())
        section.finding(
            "other", f"A tree predicts {settings.column} with a {evaluation} AUC of {aucs}."
        )
    if scores["labelled_samples"].any():
        section.caution(
            "Too few donors are without labels to score the tree on, so its AUC shows how well "
            f"your own labels tell {settings.column}, not how well new samples will be told."
        )
    section.method(
        f"A decision tree of depth {settings.depth} predicted {settings.column} from the read-outs;"
        f" its AUC is the mean of {REPEATS} cross-validations that kept each donor in one fold."
    )
