"""What batch correction did, and which markers and samples it leaves in doubt."""

from collections.abc import Mapping, Sequence
from itertools import batched

import numpy as np
import pandas as pd

from cytovi_workflow.core import keys
from cytovi_workflow.core.errors import some
from cytovi_workflow.populations.clustering import umap
from cytovi_workflow.report.cells import PlottedCells
from cytovi_workflow.report.plots import add_legend, heatmap, name_islands, umap_by
from cytovi_workflow.report.section import Section
from cytovi_workflow.report.sections import biaxial, distances
from cytovi_workflow.report.sections.correction_checks import (
    describe_anchors,
    describe_overcorrection,
    describe_signal,
)
from cytovi_workflow.report.sections.histograms import (
    MARKERS_PER_FIGURE,
    histogram_table,
    histograms,
)
from cytovi_workflow.report.style import colours, panels

UMAP_CELLS = 4000
POOR_MIXING = 0.5
MOST_OUTLYING = 0.25
MOST_SAMPLES, MOST_MARKERS = 40, 70


def varying_columns(obs: pd.DataFrame) -> list[str]:
    """What the model corrects for, where there is more than one."""
    return [name for name in (keys.BATCH, keys.PANEL, keys.TECHNOLOGY) if obs[name].nunique() > 1]


def _describe_mixing(section: Section, cells: PlottedCells, before: np.ndarray, seed: int) -> None:
    scores = []
    for kind in varying_columns(cells.obs):
        codes = pd.factorize(cells.obs[kind])[0]
        was, now = (distances.mixing(points, codes, seed) for points in (before, cells.latent))
        scores.append(f"from {was:.2f} to {now:.2f} for {kind}")
        if now < POOR_MIXING:
            section.caution(
                f"Cells still group by {kind} (mixing {now:.2f}). Unless that is biology, clusters "
                f"may reflect {kind}."
            )
    if scores:
        section.finding(
            "correction",
            f"Mixing of neighbouring cells (0: apart; 1: as by chance) went {', '.join(scores)}.",
        )


def show_umaps(
    section: Section, cells: PlottedCells, kind: str, palette: Mapping[str, str], seed: int
) -> None:
    shared = cells.before[:, cells.var[keys.BACKBONE]]
    shared = (shared - shared.mean(axis=0)) / shared.std(axis=0).clip(1e-6)
    _describe_mixing(section, cells, shared, seed)
    stages = {"before": umap(shared, seed), "after": cells.umap}
    clusters = cells.obs[keys.CLUSTER]
    figure, grid = panels(4, 2, (3.8, 3.3))
    source = cells.obs[[keys.SAMPLE, keys.EVENT, kind, keys.CLUSTER]].copy()
    for index, (stage, points) in enumerate(stages.items()):
        umap_by(grid[index], points, cells.obs[kind], palette)
        umap_by(grid[index + 2], points, clusters, colours(clusters.cat.categories))
        name_islands(grid[index + 2], points, clusters)
        grid[index].set_title(f"{stage.title()} correction, by {kind}")
        grid[index + 2].set_title(f"{stage.title()} correction, by cluster")
        source[[f"{stage}_1", f"{stage}_2"]] = points
    add_legend(figure, palette, kind)
    section.figure(
        "umaps",
        figure,
        source,
        f"The same {len(cells):,} cells on a UMAP of the standardised shared markers (before) and "
        "of the latent space (after). The clusters are those found after correction.",
    )


def _growth(table: pd.DataFrame) -> str:
    growth = (table["after"] - table["before"]).sort_values(ascending=False)
    if (grown := table.loc[growth.index[growth > distances.WORSE_BY_SD]]).empty:
        return ""
    most = grown.iloc[0]
    return (
        f" It grew for {some(grown['marker'])}, as it may where the cell types differ: for "
        f"{most['marker']} from {most['before']:.2f} to {most['after']:.2f}."
    )


def show_markers(
    section: Section, cells: PlottedCells, kind: str, palette: Mapping[str, str]
) -> None:
    groups = cells.rows_by(kind)
    table = distances.marker_distances(cells, groups)
    if table.empty:
        section.note(
            f"Markers are not compared: that takes {distances.FEWEST_CELLS} cells a {kind}."
        )
        return
    section.finding(
        "correction",
        f"The distance between {kind} histograms fell for {sum(table['after'] < table['before'])} "
        f"of {len(table)} markers; its mean went from {table['before'].mean():.2f} to "
        f"{table['after'].mean():.2f} s.d.{_growth(table)}",
    )
    flags = table.set_index("marker")["flag"]
    if len(worse := flags.index[flags.str.contains("worse")]):
        section.caution(
            f"Correction made these markers worse, with a larger {kind} difference than before: "
            f"{some(worse, 8)}."
        )
    if len(changed := flags.index[flags.str.contains("spread")]):
        section.caution(
            f"Correction changed the spread of {some(changed, 8)} by over "
            f"{distances.SPREAD_FACTOR}-fold."
        )
    section.table(
        "markers",
        table.sort_values(["flag", "after"], ascending=False).round(3),
        f"Mean Wasserstein distance of each {kind} from their average, in the marker's s.d. Real "
        "differences in cell types count too, so it need not reach 0.",
    )
    for page, markers in enumerate(batched(table["marker"], MARKERS_PER_FIGURE), 1):
        source = histogram_table(cells, groups, markers, kind)
        section.figure(
            f"histograms_{page}",
            histograms(source, flags, kind, palette),
            source,
            f"Histograms per {kind}, before (upper) and after (lower) correction. Measured values "
            "only; heights are smoothed square roots; (!) is a flagged marker.",
        )


def describe_correction(
    section: Section, cells: PlottedCells, pairs: Sequence[tuple[str, str]] | None, seed: int
) -> None:
    """`cells` are a uniform draw in random order."""
    kind = next(iter(varying_columns(cells.obs)), None)
    column = kind or keys.BATCH
    chosen = biaxial.chosen_pairs(cells, pairs) if pairs else biaxial.default_pairs(cells, column)
    if kind != keys.BATCH:
        instead = f" Cells are compared by {kind} instead." if kind else ""
        section.finding(
            "correction", f"There is one batch, so batch comparisons are skipped.{instead}"
        )
    palette = colours(cells.obs[column].cat.categories)
    if kind:
        show_umaps(section, cells[:UMAP_CELLS], kind, palette, seed)
        show_markers(section, cells, kind, palette)
    describe_signal(section, cells.var)
    describe_anchors(section, cells)
    describe_overcorrection(section, cells)
    how = "" if pairs else " Usual gates come first, then the pairs whose correlation changed most."
    for page, shown in enumerate(batched(chosen, biaxial.PAIRS_PER_FIGURE), 1):
        section.figure(
            f"biaxial_{page}",
            *biaxial.biaxial_plots(cells, shown, column, palette),
            f"Marker pairs before and after correction, in cells that measured both.{how}",
        )


def describe_outliers(section: Section, cells: PlottedCells) -> None:
    table = distances.sample_distances(cells, cells.rows_by(keys.SAMPLE))
    if table.empty:
        section.note(
            f"No outlying sample is looked for: that takes {distances.FEWEST_SAMPLES} samples of "
            f"{distances.FEWEST_CELLS} cells."
        )
        return
    overall, single = distances.outliers(table)
    summary = pd.DataFrame(
        {
            "flag": np.where(overall | single.any(axis=1), "outlying", ""),
            "mean_distance": table.mean(axis=1),
            "largest_distance": table.max(axis=1),
            "furthest_marker": table.idxmax(axis=1),
            "outlying_markers": single.apply(lambda row: ", ".join(row.index[row]), axis=1),
        }
    ).sort_values(["flag", "mean_distance"], ascending=False)
    flagged = summary.index[summary["flag"] != ""]
    if len(flagged) > max(MOST_OUTLYING * len(summary), 2):
        summary["flag"] = ""
        section.note(
            f"{len(flagged)} of {len(summary)} samples lie far from the median sample. That is a "
            "varied cohort, so none is called outlying."
        )
    elif len(flagged):
        markers = some(table.columns[single.any()])
        section.caution(
            f"Outlying samples, unlike the others after correction: {some(flagged, 8)}"
            f"{markers and f' (in {markers})'}. They were kept: this may be biology, or a "
            "failed stain."
        )
    else:
        section.note(f"None of the {len(table)} samples large enough to compare is outlying.")
    furthest = table.columns.isin(table.max().nlargest(MOST_MARKERS).index)
    shown = table.loc[summary.index[:MOST_SAMPLES], furthest]
    section.figure(
        "sample_distances",
        heatmap(shown, "distance (s.d.)", single.loc[shown.index, furthest].to_numpy()),
        table.reset_index(allow_duplicates=True),
        "Wasserstein distance of each sample from the median sample, after correction. A dot is "
        "an outlying marker; grey is not measured."
        + " Only the furthest samples and markers are drawn."
        * (shown.shape != table.shape),
    )
    section.table("samples", summary.round(3).reset_index(), "Samples, the outlying ones first.")
