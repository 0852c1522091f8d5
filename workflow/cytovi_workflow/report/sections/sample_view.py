"""The samples as points, coloured by the sheet's columns, and what explains their variance."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from cytovi_workflow.analyses.differential.participants import donors_of
from cytovi_workflow.analyses.differential.sample_view import FEWEST_EVENTS, RESIDUAL, View, views
from cytovi_workflow.core import keys
from cytovi_workflow.populations.summary import Summary
from cytovi_workflow.report.plots import MOST_VECTOR_POINTS
from cytovi_workflow.report.section import Section
from cytovi_workflow.report.style import GREY, SEQUENTIAL, colours, panels, short
from cytovi_workflow.sheets.levels import Sheet, as_number, column_name, is_missing

MOST_COLUMNS = 6
MOST_LEVELS = 12
USUAL_COLUMNS = [keys.CONDITION, keys.BATCH, keys.TECHNOLOGY, keys.PANEL, keys.DONOR]


def _numbers(values: Sequence[str]) -> np.ndarray | None:
    """The column's numbers, if it has too many to be levels."""
    known = {value for value in values if not is_missing(value)}
    if len(known) <= MOST_LEVELS / 2 or None in map(as_number, known):
        return None
    return np.array(list(map(as_number, values)), float)


def components(found: Mapping[str, View], table: pd.DataFrame, columns: Sequence[str]) -> Figure:
    """A row of panels per column, and a panel per kind of feature."""
    figure, axes = panels(len(columns) * len(found), len(found), (3.4, 2.3))
    for number, axis in enumerate(axes):
        column, kind = columns[number // len(found)], list(found)[number % len(found)]
        rows, is_last = table[table["features"] == kind], (number + 1) % len(found) == 0
        numbers = None if column in USUAL_COLUMNS else _numbers(list(rows[column]))
        look = {"s": float(np.clip(1500 / len(rows), 4, 24)), "linewidths": 0}
        look["rasterized"] = len(table) * len(columns) > MOST_VECTOR_POINTS
        if numbers is not None:
            axis.scatter(rows["pc1"], rows["pc2"], c=GREY, **look)
            points = axis.scatter(rows["pc1"], rows["pc2"], c=numbers, cmap=SEQUENTIAL, **look)
            if is_last:
                figure.colorbar(points, ax=axis, label=short(column))
        else:
            palette = colours(rows[column])
            axis.scatter(rows["pc1"], rows["pc2"], c=rows[column].map(palette), **look)
            if is_last and len(palette) <= MOST_LEVELS:
                for level, colour in palette.items():
                    axis.plot(
                        [], [], "o", ms=4, color=colour, label=f" {short(level or 'blank', 18)}"
                    )
                axis.legend(
                    loc="upper left",
                    bbox_to_anchor=(1, 1),
                    frameon=False,
                    fontsize=7,
                    labelspacing=0.2,
                )
        first, second = found[kind].explained
        axis.set(xticks=[], yticks=[], xlabel=f"PC1 ({first:.0%})", ylabel=f"PC2 ({second:.0%})")
        axis.set_title(f"{kind.capitalize()}, by {short(column, 20)}")
    return figure


def _level(summaries: Mapping[str, Summary]) -> Summary:
    """Cell types, unless few are common, as in a tumour; then clusters."""
    if (types := summaries.get(keys.CELL_TYPE)) is not None:
        common = types.counts.sum(axis=0) >= 0.01 * types.events.sum()
        if common.sum() >= 4:
            return types
    return summaries.get(keys.CLUSTER, next(iter(summaries.values())))


def show_samples(
    section: Section,
    sheet: Sheet,
    summaries: Mapping[str, Summary],
    asked: Sequence[str],
    usual: bool = True,
) -> None:
    """`asked` are columns to colour by, before the `usual` ones."""
    sheet = sheet | {keys.DONOR: list(donors_of(sheet))}
    asked = [column_name(sheet, name) for name in asked]
    named = dict.fromkeys([*asked, *(name for name in USUAL_COLUMNS if name in sheet)])
    samples, numeric = (
        len(sheet[keys.SAMPLE]),
        {name: _numbers(sheet[name]) is not None for name in asked},
    )
    grouping = [name for name in named if name in USUAL_COLUMNS or not numeric[name]]
    summary = _level(summaries)
    found = views(summary, {name: sheet[name] for name in grouping})
    if not found:
        section.note(f"A view of the samples needs three with {FEWEST_EVENTS} events or more.")
        return
    table = pd.concat(
        [
            view.components.assign(features=kind).join(pd.DataFrame(sheet))
            for kind, view in found.items()
        ]
    )
    varying = [name for name in named if 1 < len(set(sheet[name])) < samples or name in asked]
    columns = (varying[:MOST_COLUMNS] if usual else asked) or [keys.SAMPLE]
    section.figure(
        "samples_pca",
        components(found, table, columns),
        table,
        f"Principal components of the samples with {FEWEST_EVENTS} events or more. Shares are log "
        "odds; means are of measured values within each population, before any batch correction.",
    )
    shares = pd.DataFrame({kind: 100 * view.shares for kind, view in found.items()}).round(1)
    section.table(
        "variance",
        shares.reset_index(names="column"),
        "The percentage of the variance between samples that each column explains.",
    )
    for kind, own in shares.drop(RESIDUAL).items():
        if len(own):
            parts = ", ".join(f"{name} {value:.0f}%" for name, value in own.items())
            section.note(f"Of the variance in {kind}: {parts}.")
    section.method(
        "The variance between samples was divided among the sheet's columns as random effects, by "
        "minimum variance quadratic unbiased estimation, MIVQUE(0)."
    )
