"""Each donor's value behind a test, for the figures and for the page's small plots."""

import numpy as np
import pandas as pd

from cytovi_workflow.analyses.differential.hierarchy import LEVEL
from cytovi_workflow.analyses.differential.results import Result
from cytovi_workflow.analyses.differential.sample_tests import POPULATION
from cytovi_workflow.analyses.differential.units import Design
from cytovi_workflow.report.contents import DonorPlot, Hit
from cytovi_workflow.report.palette import OKABE_ITO, colours
from cytovi_workflow.report.sections.comparison_figures import survival_curve
from cytovi_workflow.report.sections.comparison_findings import Finding, node_of, spoken


def donor_table(
    result: Result, design: Design, row: pd.Series, of_parent: bool = False
) -> pd.DataFrame:
    """One row per unit of the design, with the population's share, or the marker's mean in it."""
    units = pd.DataFrame({"donor": design.donor, "block": design.block})
    if design.survival:
        units = units.assign(time=design.survival.time, event=design.survival.event.astype(int))
    if design.groups:
        units["group"] = pd.Categorical.from_codes(design.group, design.groups)
    if design.slope is not None:
        units["slope"] = design.slope
    summary = result.summaries[row[LEVEL]]
    group = list(summary.groups).index(row[POPULATION])
    cells, name = summary.counts[:, group], row["name"]
    above, below, fewest = 100 * cells, summary.events, 1
    if of_parent:
        below = result.tree.counts[:, result.tree.parent[node_of(result, row)]]
    if "marker" in row:
        marker = list(summary.markers).index(row["marker"])
        has = summary.measured[:, marker] | result.comparison.test_imputed
        above, below = summary.sums[:, group, marker] * has, cells * has
        name, fewest = f"{row['marker']} in {name}", result.comparison.min_cells
    events = design.total(below)
    values = design.total(above) / np.maximum(events, 1)
    own = units.assign(name=name, value=values, of_events=events.astype(int), fdr=row["fdr"])
    return own[(events >= fewest) & (design.group >= 0)]


def group_colours(result: Result, design: Design) -> dict[str, str]:
    """From all levels of the column, compared or not, so that every plot of it agrees."""
    column = next((name for name, levels in design.factors.items() if levels), "")
    levels = set(filter(None, result.sheet.get(column, [])))
    palette = colours(levels if levels.issuperset(design.groups) else design.groups)
    return {group: palette[group] for group in design.groups}


def _curves(table: pd.DataFrame, time: str) -> DonorPlot:
    plot = DonorPlot(x_title=time, y_title="share without event", steps=True)
    for is_high, own in table.groupby(table["value"] > table["value"].median()):
        times, left = survival_curve(own["time"].to_numpy(), own["event"].to_numpy())
        plot.group += [len(plot.groups)] * len(times)
        plot.x += times.tolist()
        plot.y += left.round(4).tolist()
        plot.groups.append(f"{'high' if is_high else 'low'} ({len(own)})")
        plot.colours.append(OKABE_ITO[5 if is_high else 0])
    return plot


def hit_of(result: Result, finding: Finding, row: pd.Series) -> Hit:
    design = next(design for design in result.designs if design.name == row["contrast"])
    table, title = donor_table(result, design, row, finding.of_parent), spoken(row)
    unit = f"% of {row['parent'] if finding.of_parent else 'events'}"
    if "marker" in row:
        title, unit = f"{row['marker']} in {title}", f"mean {row['marker']}"
    if design.survival:
        plot = _curves(table, result.comparison.time or "")
    else:
        plot = DonorPlot(
            x_title=", ".join(name for name, levels in design.factors.items() if not levels),
            y_title=unit,
            groups=design.groups,
            colours=list(group_colours(result, design).values()),
            group=table["group"].cat.codes.tolist() if design.groups else [0] * len(table),
            names=table["donor"].astype(str).tolist(),
            y=table["value"].round(5).tolist(),
            x=table["slope"].tolist() if "slope" in table else [],
            pair=table["block"].tolist() if design.pairing else [],
        )
    return Hit(
        text=finding.text, title=title, level=row[LEVEL], population=row[POPULATION], plot=plot
    )
