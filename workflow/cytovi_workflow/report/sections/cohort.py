"""What was analysed: samples, batches, panels, and which markers are imputed where."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from cytovi_workflow.core import keys
from cytovi_workflow.core.errors import some
from cytovi_workflow.report.cells import PlottedCells
from cytovi_workflow.report.plots import heatmap
from cytovi_workflow.report.section import Section
from cytovi_workflow.report.sections.coexpression import describe_coexpression

POOR_RELIABILITY = 0.5
MOST_PANELS = 40


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def describe_imputed(section: Section, cells: PlottedCells) -> None:
    by_panel = cells.rows_by(keys.PANEL)
    measured = pd.DataFrame(
        [cells.measured[rows].any(axis=0) for rows in by_panel.values()],
        pd.Index(by_panel, name=keys.PANEL),
        cells.markers,
    )
    reliability = cells.var[keys.RELIABILITY]
    imputed = reliability[~cells.var[keys.BACKBONE]].sort_values(ascending=False)
    section.finding(
        "analysed",
        f"Markers measured in every sample: {len(reliability) - len(imputed)}. The other "
        f"{len(imputed)} are imputed where a panel lacks them, with a median reliability of "
        f"r = {imputed.median():.2f}.",
    )
    if len(poor := imputed[~(imputed >= POOR_RELIABILITY)].index[::-1]):
        section.caution(
            f"Imputed values of {some(poor, 8)} follow the measured ones poorly "
            f"(r < {POOR_RELIABILITY}). Use these markers only where they were measured."
        )
    section.note(
        "Reliability is Pearson's r between imputed and measured values, in held-out cells of the "
        "samples that measured the marker. Imputation knows only the shared markers, so it cannot "
        "show a change that they do not reflect, nor whether two markers that no panel has "
        "together are on the same cells."
    )
    order = [*reliability.index.drop(imputed.index), *imputed.index]
    shown = measured[order].head(MOST_PANELS)
    lacking = ~shown.to_numpy()
    grid = pd.DataFrame(np.where(lacking, reliability[order], np.nan), shown.index, shown.columns)
    table = pd.DataFrame(
        {
            "marker": cells.markers,
            "imputed_share": 1 - cells.measured.mean(axis=0),
            "reliability": reliability.to_numpy(),
            "measured_in": [
                "all" if column.all() else ", ".join(column.index[column])
                for _, column in measured.items()
            ],
        }
    )
    section.figure(
        "markers",
        heatmap(grid, "reliability (r)", lacking),
        table,
        "Markers by panel. Grey is measured; a dot is imputed, coloured by its reliability."
        + f" The first {MOST_PANELS} panels." * (len(measured) > MOST_PANELS),
    )


def describe_cohort(
    section: Section,
    cells: PlottedCells,
    events: Sequence[int],
    simulated: int,
    donors: Sequence[str] = (),
) -> None:
    """`events` and `donors` have an entry per sample; `simulated` counts the simulated samples."""
    obs = cells.obs
    people = len({donor for donor, count in zip(donors, events, strict=False) if donor and count})
    analysed = (
        f"{counted(sum(events), 'event')} from {counted(sum(map(bool, events)), 'sample')}"
        + f" of {counted(people, 'donor')}" * bool(people)
        + f", in {counted(obs[keys.BATCH].nunique(), 'batch', 'batches')} and "
        f"{counted(obs[keys.PANEL].nunique(), 'panel')}, with "
        f"{counted(len(cells.markers), 'marker')} ({', '.join(obs[keys.TECHNOLOGY].unique())})."
    )
    section.finding("analysed", analysed)
    section.method(f"After cleaning, the cohort had {analysed}")
    section.method(
        f"The model and the populations were found on a subsample of {len(cells):,} events, "
        "balanced over samples, and then applied to every event."
        if len(cells) < sum(events)
        else "No subsample was drawn: every event was used."
    )
    if simulated:
        section.finding("analysed", f"The data of {counted(simulated, 'sample')} are simulated.")
        section.method(f"The data of {counted(simulated, 'sample')} were simulated.")
    groups = obs.groupby([keys.BATCH, keys.PANEL, keys.TECHNOLOGY], observed=True)[keys.SAMPLE]
    section.table(
        "batches",
        groups.agg(samples="nunique", subsampled_cells="size").reset_index(),
        "Samples by batch and panel.",
    )
    if cells.var[keys.BACKBONE].all():
        section.note(
            f"Every sample has these markers, so none is imputed: {', '.join(cells.markers)}."
        )
    else:
        describe_imputed(section, cells)
        describe_coexpression(section, cells)
