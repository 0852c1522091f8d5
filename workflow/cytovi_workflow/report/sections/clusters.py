"""The clusters: where they lie, what they express, and whether a cohort shares them."""

import numpy as np
import pandas as pd

from cytovi_workflow.config.populations import Clustering
from cytovi_workflow.core import keys
from cytovi_workflow.core.errors import some
from cytovi_workflow.report.cells import PlottedCells
from cytovi_workflow.report.plots import add_legend, heatmap, name_islands, umap_by
from cytovi_workflow.report.section import Section
from cytovi_workflow.report.sections.cohort import counted
from cytovi_workflow.report.style import colours, panels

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
MOST_CLUSTERS = 80
ONE_SIDED = 0.9


def marker_means(cells: PlottedCells, clusters: pd.Series) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Mean corrected values, and where they rest on imputation for want of measured cells."""
    means, imputed = {}, {}
    for name, rows in clusters.groupby(clusters, observed=True).indices.items():
        values, measured = cells.after[rows], cells.measured[rows]
        imputed[name] = measured.sum(axis=0) < min(FEWEST_MEASURED, len(rows))
        means[name] = values.mean(axis=0, where=measured | imputed[name], dtype=float)
    mean, is_imputed = (
        pd.DataFrame(found, cells.markers).T.rename_axis(keys.CLUSTER) for found in (means, imputed)
    )
    return mean, is_imputed


def _show_heatmap(section: Section, cells: PlottedCells) -> None:
    means, imputed = marker_means(cells, cells.obs[keys.CLUSTER])
    # Scaled by the cells' range, not the means', so that a marker without contrast stays flat.
    low, high = np.quantile(cells.after[:UMAP_CELLS], [0.01, 0.99], axis=0)
    scaled = (means - low) / (np.maximum(high, means.max()) - low).clip(lower=1e-6)
    parts = {"mean": means, "scaled": scaled, "imputed": imputed}
    source = pd.DataFrame({name: part.stack() for name, part in parts.items()})
    section.figure(
        "heatmap",
        heatmap(scaled[:MOST_CLUSTERS], "scaled mean", imputed[:MOST_CLUSTERS].to_numpy()),
        source.rename_axis([keys.CLUSTER, "marker"]).reset_index(),
        "Mean corrected expression in the cells that measured the marker, scaled from its 1st to "
        "its 99th percentile."
        + " A dot marks a mean of imputed values." * bool(imputed.any(axis=None))
        + f" The {MOST_CLUSTERS} largest clusters." * (len(means) > MOST_CLUSTERS),
    )


def _show_umap(section: Section, cells: PlottedCells) -> None:
    columns = [name for name in (keys.CLUSTER, keys.PREDICTED_LABEL) if name in cells.obs]
    figure, grid = panels(len(columns), size=(4.6, 4.2))
    for axes, column in zip(grid, columns, strict=True):
        palette = colours(cells.obs[column].cat.categories)
        umap_by(axes, cells.umap, cells.obs[column], palette)
        axes.set_title(column.replace("_", " ").capitalize())
    name_islands(grid[0], cells.umap, cells.obs[keys.CLUSTER])
    if columns[1:]:
        add_legend(figure, palette, "predicted label")
    source = cells.obs[[keys.SAMPLE, keys.EVENT, *columns]].copy()
    source[["umap_1", "umap_2"]] = cells.umap
    section.figure("umap", figure, source, f"UMAP of the latent space, {len(cells):,} cells.")


def _show_table(section: Section, cells: PlottedCells) -> None:
    obs = cells.obs[~cells.obs[keys.TOP_UP]]
    table = (100 * obs[keys.CLUSTER].value_counts(normalize=True, sort=False)).to_frame("percent")
    for column in (keys.BATCH, keys.PANEL, keys.SAMPLE):
        counts = pd.crosstab(cells.obs[keys.CLUSTER], cells.obs[column])
        if counts.shape[1] < 2:
            continue
        # By frequency, so that a large batch does not own every cluster.
        frequencies = counts / counts.sum()
        shares = frequencies.max(axis=1) / frequencies.sum(axis=1)
        table[f"main_{column}"], table[f"main_{column}_share"] = frequencies.idxmax(axis=1), shares
        if len(lone := shares.index[shares > ONE_SIDED]):
            section.caution(
                f"Clusters that come almost wholly from one {column}, and may be technical: "
                f"{some(lone, 12)}."
            )
    section.table(
        "clusters",
        table.round(3).rename_axis(keys.CLUSTER).reset_index(),
        "Each cluster's share of the subsample, and where most of it would come from if batches, "
        "panels or samples were of equal size.",
    )


def describe_clusters(section: Section, cells: PlottedCells, settings: Clustering | None) -> None:
    """`cells` are in random order. Clusters taken from a reference have no `settings`."""
    obs = cells.obs
    section.finding(
        "analysed", f"The cells form {counted(obs[keys.CLUSTER].nunique(), 'cluster')}."
    )
    if settings:
        section.method(
            f"Leiden clusters ({settings.neighbours} neighbours, resolution "
            f"{settings.resolution:g}) and a UMAP were computed from the latent of "
            f"{obs[keys.LANDMARK].sum():,} cells, and "
            "extended to every event through its nearest neighbours.",
            LEIDEN,
            UMAP,
        )
        if keys.PREDICTED_LABEL in obs:
            section.method(
                "Labels were predicted by a vote of each event's nearest labelled cells in the "
                "latent."
            )
    _show_umap(section, cells[:UMAP_CELLS])
    _show_heatmap(section, cells)
    _show_table(section, cells)
