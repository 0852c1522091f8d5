"""Lineages, cell types and clusters: where they lie, what they express, and who has them."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.cluster import hierarchy

from cytovi_workflow.config.populations import Clustering
from cytovi_workflow.core import keys
from cytovi_workflow.core.errors import some
from cytovi_workflow.report.cells import PlottedCells
from cytovi_workflow.report.plots import add_legend, heatmap, name_islands, umap_by
from cytovi_workflow.report.section import Section
from cytovi_workflow.report.sections.cohort import counted
from cytovi_workflow.report.style import OKABE_ITO, colours, panels, short

LEIDEN = (
    "Traag VA, Waltman L, van Eck NJ. From Louvain to Leiden: guaranteeing well-connected "
    "communities. Sci Rep 9, 5233 (2019)."
)
UMAP = (
    "McInnes L, Healy J, Melville J. UMAP: Uniform Manifold Approximation and Projection for "
    "dimension reduction. arXiv:1802.03426 (2018)."
)
UMAP_CELLS = 15_000
FEWEST_MEASURED = 10
MOST_SHOWN = 80
ONE_SIDED, FEWEST_TO_TELL = 0.9, 30
DOUBTFUL = 0.35


def marker_means(cells: PlottedCells, level: str) -> pd.DataFrame:
    """Per population and marker: the `mean`, that `scaled`, and whether it is `imputed`."""
    means, imputed = {}, {}
    for name, rows in cells.obs.groupby(level, observed=True).indices.items():
        values, measured = cells.after[rows], cells.measured[rows]
        imputed[name] = measured.sum(axis=0) < min(FEWEST_MEASURED, len(rows))
        means[name] = values.mean(axis=0, where=measured | imputed[name], dtype=float)
    mean, is_imputed = (pd.DataFrame(found, cells.markers).T for found in (means, imputed))
    # By the cells' range and the panel's, so that a marker without contrast stays flat.
    low, high = np.quantile(cells.after[:UMAP_CELLS], [0.01, 0.99], axis=0)
    ranges = np.maximum(high, mean.max()) - low
    scaled = (mean - low) / ranges.clip(lower=ranges.median() / 2 or 1)
    return pd.concat({"mean": mean, "scaled": scaled, "imputed": is_imputed}, axis=1)


def population_heatmap(cells: PlottedCells, level: str) -> tuple[Figure, pd.DataFrame]:
    """Scaled means, with a dendrogram and each population's share of the cells."""
    counts = cells.obs[level][~cells.obs[keys.TOP_UP]].value_counts(normalize=True)
    means = marker_means(cells, level)
    means = means.loc[counts.index.intersection(means.index, sort=False)[:MOST_SHOWN]]
    tree = None
    if len(means) > 1:
        links = hierarchy.linkage(means["scaled"].fillna(0), "average", optimal_ordering=True)
        tree = hierarchy.dendrogram(links, no_plot=True)
        means = means.iloc[tree["leaves"]]
    figure = heatmap(means["scaled"], "scaled mean", means["imputed"].to_numpy(bool))
    percent, axes = 100 * counts[means.index], figure.axes[0]
    names = [short(name, 48) for name in means.index]
    width, height = figure.get_size_inches()
    figure.set_size_inches(width + 1.9 + 0.05 * max(0, max(map(len, names)) - 28), height + 0.2)
    inches = 1 / max(0.15 * min(len(cells.markers), 70), min(0.24 * len(cells.markers), 7))
    axes.set_yticks(range(len(names)), names)
    branches = axes.inset_axes((1, 0, 0.5 * inches, 1), ylim=axes.get_ylim())
    if tree:
        for depth, place in zip(tree["dcoord"], tree["icoord"], strict=True):
            branches.plot(depth, (np.array(place) - 5) / 10, color="k", linewidth=0.6)
    branches.set_axis_off()
    bars = axes.inset_axes((1 + 0.6 * inches, 0, 1.1 * inches, 1), ylim=axes.get_ylim())
    drawn = bars.barh(range(len(names)), percent, color=OKABE_ITO[0])
    bars.bar_label(drawn, [f"{share:.2g}" for share in percent], padding=2, size=6)
    bars.set(xlabel="% of cells", yticks=[], xlim=(0, 1.3 * percent.max()))
    source = means.stack(future_stack=True).rename_axis([level, "marker"]).reset_index()
    return figure, source.assign(percent=source[level].astype(str).map(percent.rename(index=str)))


def population_map(cells: PlottedCells, level: str) -> tuple[Figure, pd.DataFrame]:
    """The UMAP. Clusters are many, so their numbers stand on the map in place of a legend."""
    figure, (axes,) = panels(size=(5, 4.6))
    palette = colours(cells.obs[level].cat.categories)
    umap_by(axes, cells.umap, cells.obs[level], palette)
    if level == keys.CLUSTER:
        name_islands(axes, cells.umap, cells.obs[level])
    else:
        add_legend(figure, palette, level.replace("_", " "))
    source = cells.obs[[keys.SAMPLE, keys.EVENT, level]].copy()
    source[["umap_1", "umap_2"]] = cells.umap
    return figure, source


def _show_tables(section: Section, cells: PlottedCells, catalogue: pd.DataFrame) -> None:
    weighted = catalogue.assign(confidence=catalogue["confidence"] * catalogue["percent"])
    about = [keys.LINEAGE, keys.CELL_TYPE, "ontology"]
    types = weighted.groupby(about, sort=False)[["percent", "confidence"]].sum()
    types["confidence"] /= types["percent"]
    section.table(
        "cell_types",
        types.round(2).reset_index(),
        "Each cell type's share of the subsample, and the mean confidence in its name.",
    )
    sure = types.droplevel([0, 2]).drop(keys.UNASSIGNED, errors="ignore")["confidence"]
    if len(doubtful := sure.index[sure < DOUBTFUL]):
        section.caution(f"Cell types whose cells barely meet the definition: {some(doubtful, 12)}.")
    table = catalogue[[keys.CLUSTER_NAME, "percent", "confidence", "stability"]].copy()
    for column in (keys.BATCH, keys.PANEL, keys.SAMPLE):
        counts = pd.crosstab(cells.obs[keys.CLUSTER].astype(str), cells.obs[column])
        if counts.shape[1] < 2:
            continue
        # By frequency, so that a large batch does not own every cluster.
        frequencies = counts / counts.sum()
        shares = frequencies.max(axis=1) / frequencies.sum(axis=1)
        table[f"main_{column}"], table[f"main_{column}_share"] = frequencies.idxmax(axis=1), shares
        if len(lone := shares.index[(shares > ONE_SIDED) & (counts.sum(axis=1) >= FEWEST_TO_TELL)]):
            section.caution(
                f"Clusters that come almost wholly from one {column}, as a tumour or an artefact "
                f"would: {some(table[keys.CLUSTER_NAME][lone], 8)}."
            )
    section.table(
        "clusters",
        table.round(2).reset_index(),
        "Each cluster's share of the subsample; its stability, from 0 to 1, when a fifth of the "
        "cells are left out; and where most of it would come from if batches, panels or samples "
        "were of equal size.",
    )


def describe_populations(
    section: Section, cells: PlottedCells, catalogue: pd.DataFrame, settings: Clustering | None
) -> None:
    """`cells` are named, and in random order. Clusters from a reference have no `settings`."""
    obs, is_named = cells.obs, catalogue[keys.CELL_TYPE] != keys.UNASSIGNED
    types = catalogue[keys.CELL_TYPE][is_named].nunique()
    section.finding(
        "analysed",
        f"The cells form {counted(types, 'named cell type')} "
        f"and {counted(len(catalogue), 'cluster')}; {catalogue['percent'][~is_named].sum():.1f}% "
        "are unassigned.",
    )
    if settings:
        space = "corrected type markers" if settings.space == "markers" else "latent"
        section.method(
            f"Within each cell type, Leiden clusters ({settings.neighbours} neighbours, resolution "
            f"{settings.resolution:g}) were found in the {space} of {obs[keys.LANDMARK].sum():,} "
            "cells in all, and a UMAP was computed from their latent. Both were extended to every "
            "event.",
            LEIDEN,
            UMAP,
        )
        if keys.PREDICTED_LABEL in obs:
            section.method(
                "Labels were predicted by a vote of each event's nearest labelled cells in the "
                "latent."
            )
    shown = cells[:UMAP_CELLS]
    marks = " A dot marks a mean of imputed values." * (not cells.measured.all())
    for level, column in [(keys.CELL_TYPE, keys.CELL_TYPE), (keys.CLUSTER, keys.CLUSTER_NAME)]:
        words = level.replace("_", " ")
        caption = f"UMAP of the latent space by {words}, {len(shown):,} cells."
        section.figure(f"umap_{level}", *population_map(shown, level), caption)
        section.figure(
            f"heatmap_{level}",
            *population_heatmap(cells, column),
            f"Mean corrected expression per {words}, scaled from each marker's 1st to its 99th "
            f"percentile.{marks}"
            + f" The {MOST_SHOWN} largest."
            * (obs[column].nunique() > MOST_SHOWN),
        )
    _show_tables(section, cells, catalogue)
