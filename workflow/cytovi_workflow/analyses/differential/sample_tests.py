"""Tests of abundance and of marker state in each group of cells, with donors as replicates."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from scipy import stats

from cytovi_workflow.analyses.differential import regression
from cytovi_workflow.analyses.differential.design import MIN_DONORS, Design, basis, residual_df
from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.core.keys import CLUSTER
from cytovi_workflow.populations.summary import Summary

ESTIMATES = ["effect", "ci_low", "ci_high", "p"]
TYPICAL_CELLS = 20
"""About the number of cells at which sampling and donors add equal variance to a mean."""


def _testable(
    design: Design, events: np.ndarray, usable: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | None:
    """The tested columns and a nuisance basis on the usable units, if those allow a test."""
    files = design.first_files
    counted = usable.copy()
    if design.pair:
        # Half a pair says nothing about the groups.
        counted[usable] = pd.Index(np.array(design.pair)[files][usable]).duplicated(keep=False)
    donors, group = np.array(design.donor)[files][counted], design.group[counted]
    if any(len(set(donors[group == side])) < MIN_DONORS for side in range(len(design.groups) or 1)):
        return None
    tested, nuisance = (matrix[usable] for matrix in design.matrices(events))
    span = basis(nuisance)
    return (tested, span) if residual_df(tested, span) else None


def _sides(design: Design, usable: np.ndarray, name: str, values: np.ndarray) -> dict[str, object]:
    """Donors and their plain mean on each side of a two-group contrast."""
    if len(design.groups) != 2:
        return {"donors": len(set(np.array(design.donor)[design.first_files][usable]))}
    is_test = design.group[usable] == 1
    return {
        f"{name}_test": values[is_test].mean(axis=0),
        f"{name}_reference": values[~is_test].mean(axis=0),
        "donors_test": is_test.sum(),
        "donors_reference": (~is_test).sum(),
    }


def _rank_tests(design: Design, usable: np.ndarray, percent: np.ndarray) -> dict[str, np.ndarray]:
    if len(design.groups) != 2:
        return {}
    is_test = design.group[usable] == 1
    # Per cluster: given a matrix, ties in one column would switch all to the approximation.
    tests = [stats.mannwhitneyu(column[is_test], column[~is_test]) for column in percent.T]
    return {"p_mannwhitney": np.array([test.pvalue for test in tests])}


def abundance(design: Design, counts: np.ndarray, events: np.ndarray) -> pd.DataFrame:
    """Per column of `counts` (samples by groups of cells), the log2 odds ratio and its test."""
    totals = design.total(events)
    usable = totals > 0
    counts, totals = design.total(counts)[usable], totals[usable]
    matrices, fits = _testable(design, events, usable), {}
    if matrices is None:
        raise WorkflowError(f"{design.name}: fewer than three donors a group have any events.")
    for group, column in enumerate(counts.T):
        if 0 < column.sum() < totals.sum():
            fits[group] = regression.fit_counts(column, totals, *matrices)
    table = regression.moderated(list(fits.values())).set_axis(list(fits))
    table[ESTIMATES[:3]] /= np.log(2)
    percent = 100 * counts / totals[:, None]
    return table.reindex(range(counts.shape[1])).assign(
        **_sides(design, usable, "percent", percent),
        events=counts.sum(axis=0).astype(int),
        **_rank_tests(design, usable, percent),
    )


def abundance_table(design: Design, summary: Summary) -> pd.DataFrame:
    table = abundance(design, summary.counts, summary.events)
    table.insert(0, CLUSTER, summary.groups)
    return table


def state_table(
    design: Design, summary: Summary, min_cells: int = 5, imputed: bool = False
) -> pd.DataFrame:
    """Per group of cells and marker, the difference in the donors' mean values and its test.

    Pairs of group and marker with fewer than three donors a side are left out.
    """
    available = summary.measured | imputed
    patterns, pattern_of = np.unique(available, axis=1, return_inverse=True)
    rows, fits = defaultdict(list), defaultdict(list)
    for pattern, has_markers in enumerate(patterns.T):
        markers = np.flatnonzero(pattern_of.ravel() == pattern)
        counts = design.total(summary.counts * has_markers[:, None])
        sums, squares = (
            design.total(moment[:, :, markers] * has_markers[:, None, None])
            for moment in (summary.sums, summary.squares)
        )
        for group, name in enumerate(summary.groups):
            usable = counts[:, group] >= min_cells
            matrices = _testable(design, summary.events * has_markers, usable)
            if matrices is None:
                continue
            cells = counts[usable, group, None]
            means = sums[usable, group] / cells
            spread = (squares[usable, group] - cells * means**2).sum(axis=0)
            sampling = np.maximum(spread, 0) / max((cells - 1).sum(), 1) / cells
            weights = (cells / (cells + TYPICAL_CELLS))[:, 0]
            between, _ = regression.donor_variance(means, sampling, matrices[1], weights)
            for column, marker in enumerate(markers):
                values = means[:, column]
                fits[marker].append(
                    regression.fit(values, sampling[:, column], between[column], *matrices)
                )
                rows[marker].append(
                    {
                        CLUSTER: name,
                        "marker": summary.markers[marker],
                        **_sides(design, usable, "mean", values),
                        "imputed": imputed and not summary.measured[design.rows, marker].all(),
                    }
                )
    if not rows:
        return pd.DataFrame(columns=[CLUSTER, "marker", *ESTIMATES, "imputed"])
    # Markers differ in scale, so a variance borrows only from the same marker's other clusters.
    estimates = pd.concat(
        [regression.moderated(fits[marker]) for marker in rows], ignore_index=True
    )
    table = pd.DataFrame([row for marker in rows for row in rows[marker]])
    return pd.concat([table.iloc[:, :2], estimates, table.iloc[:, 2:]], axis=1)


def all_contrasts(
    test: Callable[[Design], pd.DataFrame], designs: Sequence[Design], overall: Design | None = None
) -> pd.DataFrame:
    """One table for a comparison, most significant first, with one FDR over all its contrasts."""
    tables = [test(design).assign(contrast=design.name) for design in designs]
    table = pd.concat([table for table in tables if len(table)] or tables, ignore_index=True)
    names = [name for name in (CLUSTER, "marker") if name in table]
    if overall is not None:
        any_group = test(overall)[[*names, "p"]].rename(columns={"p": "p_any_group"})
        any_group["fdr_any_group"] = regression.false_discovery_rate(any_group["p_any_group"])
        table = table.merge(any_group, "left", names)
    for p in ("p", "p_mannwhitney"):
        if p in table:
            rate = regression.false_discovery_rate(table[p])
            table.insert(table.columns.get_loc(p) + 1, f"fdr{p[1:]}", rate)
    table.insert(len(names), "contrast", table.pop("contrast"))
    return table.sort_values("p", kind="stable", ignore_index=True)
