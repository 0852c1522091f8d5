"""The report's section on mapping."""

import json
from collections.abc import Mapping

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.figure import Figure

from cytovi_workflow.core import keys
from cytovi_workflow.core.errors import some
from cytovi_workflow.core.markers import marker_key
from cytovi_workflow.populations.label_transfer import LABEL_NEIGHBOURS
from cytovi_workflow.reference.adapting import FEWEST_CELLS
from cytovi_workflow.reference.atlas import Atlas
from cytovi_workflow.reference.mapped import MappedModel
from cytovi_workflow.report.plots import add_legend, dots, umap_by
from cytovi_workflow.report.section import Section
from cytovi_workflow.report.sections.model import CYTOVI
from cytovi_workflow.report.style import GREY, OKABE_ITO, colours, panels, short

SHOWN_CELLS = 8000
NAMED_SAMPLES = 30
HIGH_DRIFT = 1.5
MANY_UNKNOWN = 0.1
SOURCES = {"label": "labels", "cell_type": "cell types", "cluster": "clusters"}


def describe_markers(
    section: Section,
    given: list[str],
    cells: AnnData,
    mapped: MappedModel,
    transforms: Mapping[str, dict],
) -> pd.DataFrame:
    """What became of every marker of either side. `given` are the new samples' own names."""
    description, own = mapped.atlas.description, {marker_key(name): name for name in given}
    rows = []
    for name, everywhere in cells.var[keys.BACKBONE].items():
        use = (
            "encoded"
            if name in description.encoder_markers
            else "measured"
            if everywhere
            else "imputed"
        )
        rows.append(
            (
                name,
                own.pop(marker_key(name), ""),
                use if name in description.markers else "uncorrected",
            )
        )
    rows += [(name, name, "left out") for name in own.values()]
    table = pd.DataFrame(rows, columns=["marker", "in_new_samples", "use"])
    if kept := list(table["marker"][table["use"] == "uncorrected"]):
        section.caution(
            f"The reference lacks {some(kept, 20)}: kept as measured, without batch correction."
        )
    if own:
        section.caution(
            f"Left out of the results, as the reference and some new samples lack them: "
            f"{some(list(own.values()), 20)}."
        )
    inherited = {
        name: {k: v for k, v in t.items() if k != keys.TECHNOLOGY} for name, t in transforms.items()
    }
    if differing := {
        name
        for panel in json.loads(cells.uns["transforms"]).values()
        for name, transform in panel.items()
        if inherited.get(name, transform) != transform
    }:
        section.caution(
            f"The transform differs from the reference's for {some(sorted(differing))}."
        )
    section.table("markers", table, "The markers of the reference and of the new samples.")
    return table


def drift_figure(table: pd.DataFrame) -> Figure:
    figure, (left, right) = panels(2, size=(4, 3))
    places = np.arange(len(table))
    left.plot(
        places, table["drift"], "o", ms=4, mfc="none", color=OKABE_ITO[1], label="as measured"
    )
    left.plot(places, table["drift_after_mapping"], "o", ms=3, color=OKABE_ITO[0], label="mapped")
    left.axhline(1, color=GREY, lw=1, zorder=0)
    left.set(ylabel="drift", ylim=(0, 1.1 * max(1, table.filter(like="drift").max(axis=None))))
    left.legend()
    right.bar(places, 100 * table["unknown_share"], color=OKABE_ITO[0])
    right.set(ylabel="unknown cells (%)", ylim=(0, max(5, 105 * table["unknown_share"].max())))
    for axes in (left, right):
        if len(table) <= NAMED_SAMPLES:
            axes.set_xticks(
                places, [short(name, 16) for name in table[keys.SAMPLE]], rotation=90, size=7
            )
        else:
            axes.set_xlabel("sample (row of the table)")
    return figure


def show_umap(section: Section, cells: AnnData, atlas: Atlas, seed: int) -> None:
    rows = np.random.default_rng(seed).permutation(cells.n_obs)[:SHOWN_CELLS]
    points = cells.obsm[keys.UMAP][rows]
    source = cells.obs[[keys.SAMPLE, keys.EVENT, keys.PREDICTED_LABEL, keys.NOVELTY]].iloc[rows]
    palette = colours(source[keys.PREDICTED_LABEL].cat.categories)
    figure, (left, right) = panels(2, size=(3.6, 3.4))
    umap_by(left, atlas.umap[:SHOWN_CELLS], atlas.named_labels[:SHOWN_CELLS], palette)
    dots(right, atlas.umap[:SHOWN_CELLS], "#eeeeee")
    umap_by(right, points, source[keys.PREDICTED_LABEL], palette)
    left.set_title("Reference")
    right.set_title("New samples")
    add_legend(figure, palette, "label")
    section.figure(
        "umap",
        figure,
        source.assign(umap_1=points[:, 0], umap_2=points[:, 1]),
        "New cells on the reference's UMAP. An unknown cell has no place of its own there, and "
        "lies beside the nearest known ones.",
    )


def describe_mapping(
    section: Section, cells: AnnData, mapped: MappedModel, drift: pd.DataFrame, seed: int
) -> None:
    settings, description = mapped.adaptation.settings, mapped.atlas.description
    source = SOURCES[description.label_source]
    how = {
        "adapt": "after a monotone curve per batch and marker was fitted to its cell states",
        "forward": "by a forward pass",
    }
    section.method(
        f"The samples were encoded by a reference's frozen CytoVI model, {how[settings.method]}.",
        CYTOVI,
    )
    section.method(
        f"Events took the clusters and UMAP positions of their nearest reference cells, and "
        f"labels by a {settings.vote} vote of {LABEL_NEIGHBOURS} neighbours."
    )
    section.method(
        "Corrected expression is the measured value on the reference's scale; markers that a "
        "sample lacks were imputed by the reference's model."
    )
    share = np.average(drift["unknown_share"], weights=drift["cells"])
    section.finding(
        "analysed",
        f"The samples were mapped onto a reference with {len(description.labels)} {source}; "
        f"{share:.1%} of their cells are unlike any of them.",
    )
    sizes = drift.groupby(keys.BATCH)["cells"].sum()
    doubts = {
        f"Even after mapping, drift is above {HIGH_DRIFT:g} in": drift[keys.SAMPLE][
            drift["drift_after_mapping"] > HIGH_DRIFT
        ],
        f"Over {MANY_UNKNOWN:.0%} of cells are unknown, yet counted in clusters, in": drift[
            keys.SAMPLE
        ][drift["unknown_share"] > MANY_UNKNOWN],
        "Too few cells to adapt to, so only scaled: batch": sizes.index[
            (sizes < FEWEST_CELLS) & (settings.method == "adapt")
        ],
    }
    for text, names in doubts.items():
        if len(names):
            section.caution(f"{text} {some(list(names))}.")
    section.figure(
        "drift",
        drift_figure(drift),
        drift,
        "Drift is a sample's median distance from the reference's cells, relative to their own: "
        "at 1, it could be part of the reference.",
    )
    show_umap(section, cells, mapped.atlas, seed)
