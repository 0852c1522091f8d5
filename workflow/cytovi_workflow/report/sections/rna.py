"""The report's section on imputed RNA."""

import numpy as np
import pandas as pd

from cytovi_workflow.core.ordering import natural_order
from cytovi_workflow.report.section import Section
from cytovi_workflow.report.style import SEQUENTIAL, colours, panels

SHOWN_CLUSTERS = 24
NAMED_GENES = 5
SHOWN_MARKERS = 60


def ma_plots(section: Section, ranked: pd.DataFrame) -> None:
    clusters = natural_order(ranked["cluster"])[:SHOWN_CLUSTERS]
    shown = ranked[ranked["cluster"].isin(clusters)]
    figure, axes = panels(len(clusters), size=(2.7, 2.3))
    for ax, cluster in zip(axes, clusters, strict=True):
        genes = shown[shown["cluster"] == cluster]
        level, change = (genes["mean"] + genes["mean_rest"]) / 2, genes["log2_fold_change"]
        ax.scatter(level, change, s=3, color="0.65", linewidths=0, rasterized=True)
        top = genes[:NAMED_GENES].sort_values("log2_fold_change", ascending=False)
        ax.scatter(level[top.index], change[top.index], s=8, color="#D55E00")
        for place, (row, gene) in enumerate(top["gene"].items()):
            ax.annotate(
                gene,
                (level[row], change[row]),
                (0.78, 0.93 - 0.08 * place),
                textcoords="axes fraction",
                fontsize=6,
                arrowprops={"arrowstyle": "-", "lw": 0.4, "color": "0.4"},
            )
        ax.set(title=f"Cluster {cluster}", xlabel="Mean imputed RNA", ylabel="log2 fold change")
        ax.set_xlim(right=1.45 * max(level.max(), 0.1))
    caption = "MA plots of imputed RNA: each cluster against the rest, its top genes named."
    section.figure("ma", figure, shown, caption)


def gene_maps(section: Section, umap: np.ndarray, values: pd.DataFrame) -> None:
    figure, axes = panels(values.shape[1], size=(2.7, 2.3))
    for ax, gene in zip(axes, values, strict=True):
        dots = ax.scatter(*umap.T, c=values[gene], s=2, lw=0, cmap=SEQUENTIAL, rasterized=True)
        figure.colorbar(dots, ax=ax)
        ax.set(title=f"{gene} (imputed)", xticks=[], yticks=[])
    source = values.assign(umap1=umap[:, 0], umap2=umap[:, 1])
    section.figure("genes", figure, source, "Imputed RNA on the UMAP of the cytometry cells.")


def correlation_plot(section: Section, table: pd.DataFrame) -> None:
    table = table.assign(pair=table["marker"] + " / " + table["gene"])
    order = table.groupby("pair")["pearson"].max().nlargest(SHOWN_MARKERS).index[::-1]
    figure, (ax,) = panels(size=(5, 1.2 + 0.15 * len(order)))
    palette = colours(table["technology"])
    for (technology, origin), rows in table[table["pair"].isin(order)].groupby(
        ["technology", "rna"]
    ):
        ax.scatter(
            rows["pearson"],
            order.get_indexer(rows["pair"]),
            s=18,
            edgecolors=palette[technology],
            facecolors=palette[technology] if origin == "measured" else "none",
            label=f"{technology}: {origin} RNA",
        )
    ax.axvline(0, color="0.8", lw=1, zorder=0)
    ax.set_yticks(range(len(order)), order)
    ax.set_xlabel("Pearson r of measured protein and RNA")
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    caption = "Imputed RNA is an average, so it follows its protein more closely than measured RNA."
    section.figure("correlations", figure, table, caption)
