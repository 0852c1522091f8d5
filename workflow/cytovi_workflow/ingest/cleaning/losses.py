"""Losses that could change an answer: unequal between compared groups, or of one population."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from cytovi_workflow.config.differential import Comparison
from cytovi_workflow.ingest.cleaning.viability import DEAD_GAP
from cytovi_workflow.ingest.qc import Records
from cytovi_workflow.ingest.record import Loss
from cytovi_workflow.sheets.samples import Sample

SELECTIONS = ("workspace population", "population")
"""Steps whose losses are the biology that the user asked for."""
SMALL_GAP, LARGE_GAP = 0.01, 0.05
"""Between groups' shares. A small gap counts if it is significant, and a large one always."""
POPULATION_LOSS, POPULATION_FOLD, FEWEST_LOST = 0.1, 3, 20
MOST_LEVELS = 8
Groups = dict[tuple[str, str], pd.Series]
"""By comparison and column, each compared sample's group."""


def _groups(cells: pd.Series, comparison: Comparison) -> pd.Series:
    numbers = pd.to_numeric(cells, errors="coerce")
    is_slope = comparison.continuous or cells.name == comparison.time
    if numbers.notna().all() and (is_slope or numbers.nunique() > MOST_LEVELS):
        return (numbers > numbers.median()).map({False: "the lower half", True: "the upper half"})
    if cells.name != comparison.column:
        return cells
    named = {
        level: "/".join(side) for side in (comparison.test, comparison.reference) for level in side
    }
    if comparison.test and comparison.reference:
        return cells.map(named).dropna()
    return cells.map(lambda level: named.get(level, "the rest" if comparison.test else level))


def compared_groups(samples: Sequence[Sample], comparisons: Mapping[str, Comparison]) -> Groups:
    sheet = pd.DataFrame([s.columns for s in samples], index=[s.name for s in samples])
    found = {}
    for name, comparison in comparisons.items():
        rows = sheet
        for column, levels in comparison.within.items():
            rows = rows[rows[column].isin(levels)]
        tested = [comparison.column, comparison.time, *re.findall(r"\w+", comparison.term or "")]
        tested += [comparison.interaction.column] if comparison.interaction else []
        for column in sheet.columns.intersection([one for one in tested if one]):
            found[name, column] = _groups(rows.loc[rows[column] != "", column], comparison)
    return found


def _anova(values: pd.Series, group: pd.Series) -> float:
    """The p-value of a one-way analysis of variance. scipy.stats takes half a second to import."""
    means, levels = values.groupby(group).transform("mean"), group.nunique()
    between = np.square(means - values.mean()).sum() / (levels - 1)
    within = np.square(values - means).sum() / (len(values) - levels)
    return float(fdtrc(levels - 1, len(values) - levels, between / max(within, 1e-30)))


def between_groups(steps: pd.DataFrame, groups: Groups) -> pd.DataFrame:
    """The steps that removed more of one compared group than of another, from `step_table`."""
    steps = steps[~steps["step"].isin(SELECTIONS)].copy()
    steps["share"] = steps["removed"] / steps["events_in"].clip(lower=1)
    shares = steps.pivot_table("share", "sample", "step", fill_value=0, sort=False)
    found = []
    for (name, column), group in groups.items():
        for step in shares.columns if group.nunique() > 1 else []:
            by_group = shares.loc[group.index, step].groupby(group)
            means = by_group.mean()
            gap = means.max() - means.min()
            if SMALL_GAP <= gap < LARGE_GAP and len(group) > len(means):
                differs = _anova(shares.loc[group.index, step], group) < 0.05
            else:
                differs = gap >= LARGE_GAP
            if differs:
                ends = means.idxmax(), means.max(), means.idxmin(), means.min()
                found.append((step, name, column, *ends))
    columns = ["step", "comparison", "column", "most", "most_share", "least", "least_share"]
    return pd.DataFrame(found, columns=columns)


def on_populations(records: Records) -> pd.DataFrame:
    """The cells of one marker that a step removed far more often than the other events.

    A row without a sample is of the whole cohort. Samples are listed where that has none.
    """
    counts = pd.DataFrame(
        [
            (step.name, marker, name, *vars(loss).values())
            for name, record in records.items()
            for step in record.steps
            for marker, loss in step.by_marker.items()
            # Beads share their metals with antibodies.
            if step.name != "beads"
        ],
        columns=["step", "marker", "sample", *Loss.model_fields],
    )
    pooled = counts.drop(columns="sample").groupby(["step", "marker"], as_index=False).sum()
    table = pd.concat([pooled.assign(sample=""), counts], ignore_index=True)
    table["share"] = table["removed"] / np.maximum(table["events"], 1)
    table["others_share"] = table["others_removed"] / np.maximum(table["other_events"], 1)
    table = table[
        (table["removed"] >= FEWEST_LOST)
        & (table["share"] >= POPULATION_LOSS)
        & (table["share"] >= POPULATION_FOLD * table["others_share"])
    ]
    is_general = table["sample"].eq("").groupby([table["step"], table["marker"]]).transform("any")
    table = table[(table["sample"] == "") | ~is_general.astype(bool)]
    columns = ["step", "marker", "sample", "share", "others_share"]
    return table.sort_values("share", ascending=False)[columns]


def without_live_cells(records: Records) -> list[str]:
    """Samples whose dimmest cells have as much dye as the dead cells of their technology."""
    levels = pd.DataFrame(
        [
            (name, record.technology, step.live)
            for name, record in records.items()
            for step in record.steps
            if step.live is not None
        ],
        columns=["sample", "technology", "live"],
    ).astype({"live": float})
    usual = levels.groupby("technology")["live"].transform("quantile", 0.25)
    return levels.loc[levels["live"] > usual + DEAD_GAP, "sample"].tolist()
