"""The report's section on a lineage."""

import numpy as np
import pandas as pd

from cytovi_workflow.analyses.trajectory.lineage import Lineage, fate_column
from cytovi_workflow.config.analyses import Trajectory
from cytovi_workflow.report.plots import name_islands
from cytovi_workflow.report.section import Section
from cytovi_workflow.report.style import SEQUENTIAL, colours, panels
from cytovi_workflow.sheets.levels import listed

SHOWN_CELLS = 10_000
SHOWN_DRIVERS = 15
TRENDS_PER_FATE = 4
HEATMAP_MARKERS = 60
REFERENCES = [
    "Haghverdi L et al. (2016) Diffusion pseudotime robustly reconstructs lineage branching. "
    "Nature Methods 13, 845-848.",
    "Setty M et al. (2019) Characterization of cell fate probabilities in single-cell data with "
    "Palantir. Nature Biotechnology 37, 451-460.",
    "Weiler P et al. (2024) CellRank 2: unified fate mapping in multiview single-cell data. "
    "Nature Methods 21, 1196-1205.",
]


def _map(section: Section, lineage: Lineage, groups: pd.Series) -> None:
    cells = lineage.cells.assign(population=groups.to_numpy()).dropna(subset="pseudotime")
    cells = cells.sample(min(len(cells), SHOWN_CELLS), random_state=0)
    shown = {"pseudotime_palantir": "Palantir pseudotime", "pseudotime_dpt": "DPT pseudotime"}
    if len(lineage.fates) > 1:
        shown |= {fate_column(fate): f"Probability of {fate}" for fate in lineage.fates}
    figure, axes = panels(1 + len(shown), columns=3, size=(3.4, 2.8))
    dots = {"s": 3, "linewidths": 0, "rasterized": True}
    palette = colours(groups.cat.categories)
    for name, part in cells.groupby("population", observed=True):
        axes[0].scatter(part["dc1"], part["dc2"], color=palette[name], **dots)
    name_islands(axes[0], cells[["dc1", "dc2"]].to_numpy(), cells["population"].astype(str))
    for ax, column in zip(axes[1:], shown, strict=True):
        points = ax.scatter(
            "dc1", "dc2", c=column, data=cells, cmap=SEQUENTIAL, vmin=0, vmax=1, **dots
        )
        figure.colorbar(points, ax=ax)
    for ax, title in zip(axes, ["Population", *shown.values()], strict=True):
        ax.set(title=title, xlabel="DC 1", ylabel="DC 2", xticks=[], yticks=[])
    section.figure("diffusion_map", figure, cells, "The diffusion map, with pseudotime and fates.")


def _drivers(section: Section, lineage: Lineage) -> None:
    top = lineage.drivers.dropna(subset="correlation").query(f"rank <= {SHOWN_DRIVERS}")
    figure, axes = panels(len(lineage.fates), size=(3, 3))
    for ax, fate in zip(axes, lineage.fates, strict=True):
        rows = top[top["fate"] == fate][::-1]
        ax.barh(rows["marker"], rows["correlation"], color=colours(lineage.fates)[fate])
        ax.set(title=fate, xlabel="Pearson r of measured values")
        if len(rows):
            names = ", ".join(rows["marker"][::-1][:3])
            section.finding("other", f"The markers that best follow the {fate} fate are {names}.")
    section.figure("drivers", figure, top, "The markers that correlate most with each fate.")


def _trends(section: Section, lineage: Lineage) -> None:
    top = lineage.drivers.query(f"rank <= {TRENDS_PER_FATE}")["marker"].unique()
    trends = lineage.trends[lineage.trends["marker"].isin(top)]
    figure, axes = panels(len(top), size=(2.4, 2))
    palette = colours(lineage.fates)
    for ax, marker in zip(axes, top, strict=True):
        for fate, curve in trends[trends["marker"] == marker].groupby("fate"):
            time, value, margin = curve["pseudotime"], curve["value"], 2 * curve["standard_error"]
            ax.plot(time, value, color=palette[fate], label=fate)
            ax.fill_between(
                time, value - margin, value + margin, color=palette[fate], alpha=0.3, lw=0
            )
        ax.set(title=marker, xlabel="Pseudotime")
    axes[0].legend(frameon=False)
    caption = "Trends of the top drivers, with two standard errors over cells (not donors)."
    section.figure("trends", figure, trends, caption)


def _heatmap(section: Section, lineage: Lineage) -> None:
    fates = list(lineage.trends.groupby("fate", sort=False))
    height = 1 + 0.1 * min(HEATMAP_MARKERS, lineage.trends["marker"].nunique())
    figure, axes = panels(len(fates), size=(3.6, max(height, 2.6)))
    sources = []
    for ax, (fate, trends) in zip(axes, fates, strict=True):
        curves = trends.pivot(index="marker", columns="pseudotime", values="value")
        span = (curves.max(axis=1) - curves.min(axis=1)).nlargest(HEATMAP_MARKERS)
        curves = curves.loc[span.index]
        unit = curves.sub(curves.min(axis=1), axis=0).div(span, axis=0)
        unit = unit.iloc[np.argsort(unit**4 @ unit.columns / (unit**4).sum(axis=1))]
        extent = (0, unit.columns.max(), len(unit) - 0.5, -0.5)
        image = ax.imshow(unit, aspect="auto", cmap=SEQUENTIAL, extent=extent, interpolation="none")
        ax.set_yticks(range(len(unit)), unit.index, fontsize=6)
        ax.set(title=fate, xlabel="Pseudotime")
        sources.append(trends[trends["marker"].isin(unit.index)])
    figure.colorbar(image, ax=axes[-1], label="Trend, from its lowest to its highest", shrink=0.5)
    caption = f"Up to {HEATMAP_MARKERS} markers that change most towards each fate, by their peak."
    section.figure("trend_heatmap", figure, pd.concat(sources), caption)


def describe(section: Section, lineage: Lineage, groups: pd.Series, settings: Trajectory) -> None:
    _map(section, lineage, groups)
    _drivers(section, lineage)
    if len(lineage.trends):
        _trends(section, lineage)
        _heatmap(section, lineage)
    times = lineage.cells[["pseudotime_palantir", "pseudotime_dpt"]]
    agreement = times.corr("spearman").iloc[0, 1]
    tell = section.note if agreement >= 0.8 else section.caution
    tell(f"Palantir and DPT pseudotime have a Spearman correlation of {agreement:.2f}.")
    if lineage.unlinked:
        section.caution(
            f"{lineage.unlinked:.1%} of the cells are not linked to the start of the trajectory by "
            "similar cells, and have no pseudotime."
        )
    section.method(
        f"A diffusion map was computed from {lineage.components} principal components of the "
        f"imputed, corrected markers of {lineage.graph_cells:,} cells ({settings.neighbours} "
        f"neighbours). DPT and Palantir pseudotime were rooted in {listed(settings.start)}, and "
        f"CellRank's pseudotime kernel gave the chances of ending in {listed(lineage.fates)}. "
        "Drivers were ranked by their correlation with a fate, and trends were fitted by penalised "
        "splines, both on the cells that measured the marker.",
        *REFERENCES,
    )
