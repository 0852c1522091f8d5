"""The gates behind the cell types, as an immunologist would check them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from cytovi_workflow.core import keys
from cytovi_workflow.core.errors import some
from cytovi_workflow.populations.cell_typing import Typing
from cytovi_workflow.populations.definitions import BUILT_IN, Term
from cytovi_workflow.populations.gating import Gating
from cytovi_workflow.report.cells import PlottedCells
from cytovi_workflow.report.contents import Gate
from cytovi_workflow.report.plots import dots
from cytovi_workflow.report.section import Section
from cytovi_workflow.report.style import GREY, OKABE_ITO, panels, short

GATED_CELLS, DRAWN_CELLS, MOST_PANELS = 60_000, 1500, 60
# Clusters of given labels can straddle a gate, which then does not define them.
INSIDE_GATE = 0.8
HIPC = (
    "Maecker HT, McCoy JP, Nussenblatt R. Standardizing immunophenotyping for the Human Immunology "
    "Project. Nat Rev Immunol 12, 191-200 (2012)."
)


class GateView(NamedTuple):
    """One cell type among the cells of its parent."""

    name: str
    parent: str
    definition: str
    markers: list[str]
    """The two that tell it best."""
    thresholds: list[float]
    """NaN for a marker that the definition does not use."""
    inside: np.ndarray
    outside: np.ndarray
    """Rows of the cells."""


def _worded(term: Term, threshold: float) -> str:
    return f"{term.marker} {'>' if term.above else '<'} {threshold:.3g}"


def gate_views(cells: PlottedCells, gating: Gating) -> Iterator[GateView]:
    values = pd.DataFrame(cells.after, columns=cells.markers)[gating.markers]
    array, spread = np.nan_to_num(values.to_numpy()), values.std()
    codes = gating.call(values.to_numpy())[0]
    for one in gating.definitions.types:
        inside, cuts = gating.members(codes, one.name), gating.thresholds(one.parent)
        outside = gating.members(codes, one.parent) & ~inside
        if not inside.any():
            continue
        terms = {term.marker: term for row in one.rows[::-1] for term in row[::-1]}
        contrast = (inside / inside.sum() - outside / max(outside.sum(), 1)).astype(array.dtype)
        apart = np.abs(contrast @ array) * outside.any() / spread
        # A marker that the type has says more than one that it lacks.
        order = sorted(
            values, key=lambda m: (m not in terms, m in terms and not terms[m].above, -apart[m])
        )
        shown = [m for m in order if m not in terms or terms[m].level != "dim"] + order
        rows = (", ".join(_worded(term, cuts[term[:2]]) for term in row) for row in one.rows)
        yield GateView(
            one.name,
            one.parent or "All cells",
            "; or ".join(rows),
            shown[:2],
            [cuts[terms[m][:2]] if m in terms else np.nan for m in shown[:2]],
            np.flatnonzero(inside),
            np.flatnonzero(outside),
        )


def gate_figure(cells: PlottedCells, views: list[GateView]) -> tuple[Figure, pd.DataFrame]:
    """A biaxial plot per type, and the points drawn. `cells` are in random order."""
    figure, grid = panels(len(views), columns=6, size=(1.85, 1.85))
    # Laying out dozens of small panels would take longer than drawing them.
    figure.set_layout_engine(None)
    width, height = figure.get_size_inches()
    margins = {"left": 0.45 / width, "bottom": 0.4 / height, "top": 1 - 0.35 / height}
    figure.subplots_adjust(**margins, right=0.99, wspace=0.38, hspace=0.62)
    drawn = []
    for axes, view in zip(grid, views, strict=True):
        columns = [cells.markers.index(marker) for marker in view.markers]
        share = min(1, DRAWN_CELLS / (len(view.inside) + len(view.outside)))
        for rows, colour in [(view.outside, GREY), (view.inside, OKABE_ITO[0])]:
            points = cells.after[rows[: max(150, int(share * len(rows)))]][:, columns]
            if len(points):
                dots(axes, points, colour, 1.6)
            about = {keys.CELL_TYPE: view.name, "inside": colour != GREY}
            drawn.append(pd.DataFrame(points, columns=["x", "y"]).assign(**about))
        look = {"color": "k", "linewidth": 0.6, "linestyle": "--"}
        axes.axvline(view.thresholds[0], **look)
        axes.axhline(view.thresholds[1], **look)
        axes.set_title(f"{short(view.name, 30)}\nin {short(view.parent, 27)}", size=6.5, y=1)
        axes.set_xlabel(short(view.markers[0]), labelpad=1)
        axes.set_ylabel(short(view.markers[1]), labelpad=1)
        axes.locator_params(nbins=3)
    return figure, pd.concat(drawn, ignore_index=True)


def _for_cards(view: GateView, clusters: pd.Series) -> Gate:
    share = (clusters.iloc[view.inside].value_counts() / clusters.value_counts()).fillna(0)
    return Gate(
        name=view.name,
        parent=view.parent,
        definition=view.definition,
        markers=view.markers,
        thresholds=[None if np.isnan(cut) else cut for cut in view.thresholds],
        clusters=list(share.index[share > INSIDE_GATE].astype(str)),
    )


def describe_gates(section: Section, cells: PlottedCells, typing: Typing) -> None:
    definitions, cells = typing.gating.definitions, cells[:GATED_CELLS]
    is_built_in = definitions.source in BUILT_IN
    if typing.labelled_samples:
        section.method("Events with a given label took it as their cell type.")
    if not (views := list(gate_views(cells, typing.gating))):
        section.note(
            "No cell type could be told from this panel's markers, so clusters are described by "
            "their markers alone. annotation.markers takes definitions of your own."
        )
        return
    table = f"the built-in, model-written {definitions.source} table" if is_built_in else "a table"
    section.method(
        f"Each event was given a cell type by hierarchical gates from {table} of marker "
        "definitions, with thresholds fitted to the batch-corrected values within each parent "
        "population. Events that fitted no definition were left unassigned, or with their parent.",
        *[HIPC] * (definitions.source == "human"),
    )
    section.contents.gates = [_for_cards(view, cells.obs[keys.CLUSTER]) for view in views]
    about = pd.DataFrame([view[:3] for view in views], columns=[keys.CELL_TYPE, "parent", "gate"])
    section.figure(
        "gates",
        *gate_figure(cells, views[:MOST_PANELS]),
        "Each gated type (blue) among the cells of its parent, in the two markers that tell it "
        "best, with their thresholds. Rare types are drawn with extra cells."
        + " The definitions are model-written: check them here before you publish."
        * is_built_in,
    )
    section.table("thresholds", about, "Each type's gate, in corrected, transformed values.")
    tell = section.note if is_built_in else section.caution
    if lacking := [
        f"{name} ({', '.join(own)})" for name, own in definitions.lacking.items() if own
    ]:
        tell(f"Not looked for, for want of a measured type marker: {some(lacking, 12)}.")
    if definitions.absent:
        tell(f"No cells are positive for a marker that these need: {some(definitions.absent, 12)}.")
