"""Tests of abundance and of marker state in each group of cells, with donors as replicates."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import stats

from cytovi_workflow.analyses.differential import regression, survival
from cytovi_workflow.analyses.differential.layout import Layout, Projection
from cytovi_workflow.analyses.differential.regression import ESTIMATES, Fit
from cytovi_workflow.analyses.differential.units import MIN_DONORS, Design
from cytovi_workflow.populations.summary import Summary

POPULATION = "population"
TYPICAL_CELLS = 20
"""About the number of cells at which sampling and donors add equal variance to a mean."""
VALUES_PER_CHUNK = 2_000_000
SIDES = {
    2: ["reference", "test"],
    4: ["reference_in_reference", "test_in_reference", "reference_in_test", "test_in_test"],
}
"""By the number of groups: a level of the column, in a level of the interaction's column."""


def _chunks(testable: np.ndarray, layout: Layout) -> Iterator[np.ndarray]:
    """The testable populations, in as many parts as memory needs."""
    chosen, size = np.flatnonzero(testable), max(1, VALUES_PER_CHUNK // layout.nuisance.size)
    return (chosen[start : start + size] for start in range(0, len(chosen), size))


def _moderated(fits: list[Fit], family: np.ndarray, cautious: bool = False) -> pd.DataFrame:
    if not fits:
        return pd.DataFrame(columns=ESTIMATES, dtype=float)
    return regression.moderated(
        Fit(*map(np.concatenate, zip(*fits, strict=True))), family, cautious
    )


def _has_donors(design: Design, usable: np.ndarray) -> np.ndarray:
    return design.donors_in_groups(usable).min(axis=1) >= design.fewest_donors


def _described(design: Design, usable: np.ndarray, name: str, values: np.ndarray) -> pd.DataFrame:
    """Per population and feature, the plain mean and the number of donors of each group."""
    donors = np.repeat(design.donors_in_groups(usable), values.shape[2], axis=0)
    masks, sides = [design.group >= 0], [""]
    if design.slope is None and design.tested.shape[1] == 1 and len(design.groups) in SIDES:
        sides = [f"_{side}" for side in SIDES[len(design.groups)]]
        masks = [design.group == group for group in range(len(sides))]
    means, counts = {}, {}
    for number, (side, mask) in reversed(list(enumerate(zip(sides, masks, strict=True)))):
        used = (usable & mask)[..., None]
        with np.errstate(invalid="ignore"):
            means[f"{name}{side}"] = ((values * used).sum(axis=1) / used.sum(axis=1)).ravel()
        counts[f"donors{side}"] = donors[:, number] if side else donors.sum(axis=1)
    return pd.DataFrame(means | counts)


def rank_tests(design: Design, counts: np.ndarray, events: np.ndarray) -> np.ndarray | None:
    """The paper's Mann-Whitney test, where two groups have one value a donor."""
    is_simple = len(design.groups) == 2 and design.slope is None
    if not is_simple or len(set(zip(design.donor, design.group, strict=True))) < len(design.donor):
        return None
    totals = design.total(events)
    shares, group = (design.total(counts) / np.maximum(totals, 1)[:, None]).T, design.group
    sides = [(group == side) & (totals > 0) for side in (1, 0)]
    # Per cluster: given a matrix, ties in one column would switch all to the approximation.
    return np.array([stats.mannwhitneyu(*(one[side] for side in sides)).pvalue for one in shares])


def empirical_log_odds(counts: np.ndarray, totals: np.ndarray) -> np.ndarray:
    return np.log2((counts + 0.5) / (totals - counts + 0.5))


def abundance(design: Design, counts: np.ndarray, events: np.ndarray) -> pd.DataFrame:
    """Per column of `counts` (samples by groups of cells), the log2 odds ratio and its test.

    `events` is what they are shares of: one number a sample, or one for each count.
    """
    events = np.broadcast_to(events.reshape(len(counts), -1), counts.shape)
    counts, totals = (design.total(one).T[..., None] for one in (counts, events))
    usable, seen = totals[..., 0] > 0, counts.sum(axis=(1, 2))
    testable = _has_donors(design, usable) & (seen > 0) & (seen < totals.sum(axis=(1, 2)))
    if design.survival:
        testable &= (counts > 0).sum(axis=(1, 2)) >= MIN_DONORS
        values = empirical_log_odds(counts, totals)
        rows = [
            survival.cox(design.survival, usable[i], values[i])[0] for i in testable.nonzero()[0]
        ]
        table = pd.DataFrame(rows, columns=survival.COLUMNS, dtype=float)
    else:
        layout = design.layout(events.sum(axis=1))
        fits = [
            regression.fit(layout, *regression.log_odds(layout, counts[part], totals[part]))
            for part in _chunks(testable, layout)
        ]
        table = _moderated(fits, np.zeros(testable.sum(), int))
        table[ESTIMATES[:3]] /= np.log(2)
    described = _described(design, usable, "percent", 100 * counts / np.maximum(totals, 1))
    table = table.set_axis(np.flatnonzero(testable)).reindex(described.index)
    return table.join(described).assign(events=seen.astype(int))


def _fit_means(layout: Layout, cells: np.ndarray, means: np.ndarray, spread: np.ndarray) -> Fit:
    """A population's markers share its weights. `spread` is their variance between cells."""
    sampling = spread / np.maximum(cells, 1)[..., None]
    first = Projection(layout, cells / (cells + TYPICAL_CELLS))
    between = regression.donor_variance(first, means, sampling)[0]
    ratio = np.median(between / (spread + regression.TINY), axis=2)
    return regression.fit(layout, means, sampling, cells / (1 + ratio * cells))


def state(
    design: Design, summary: Summary, min_cells: int = 5, imputed: bool = False
) -> pd.DataFrame:
    """Per group of cells and marker, the difference in the donors' mean values and its test.

    Pairs of group and marker with too few donors are left out.
    """
    patterns, pattern_of = np.unique(summary.measured | imputed, axis=1, return_inverse=True)
    tables, fits, hazards = [], [], []
    for pattern, has_markers in enumerate(patterns.T):
        markers = np.flatnonzero(pattern_of.ravel() == pattern)
        counts = design.total(summary.counts * has_markers[:, None]).T
        usable = counts >= min_cells
        layout = design.layout(summary.events * has_markers)
        for part in _chunks(_has_donors(design, usable), layout):
            cells, divisor = (counts * usable)[part], np.maximum(counts[part], 1)[..., None]
            sums, squares = (
                design.total(moment[:, part][..., markers] * has_markers[:, None, None]).swapaxes(
                    0, 1
                )
                * usable[part, :, None]
                for moment in (summary.sums, summary.squares)
            )
            means = sums / divisor
            if design.survival:
                pairs = zip(usable[part], means, strict=True)
                hazards += [survival.cox(design.survival, *pair) for pair in pairs]
            else:
                df = np.maximum((cells - usable[part]).sum(axis=1), 1)[:, None, None]
                spread = np.maximum((squares - sums * means).sum(axis=1, keepdims=True), 0) / df
                fits.append(_fit_means(layout, cells, means, spread))
            was_imputed = imputed & ~summary.measured[design.rows][:, markers].all(axis=0)
            about = {
                POPULATION: np.repeat(summary.groups[part], len(markers)),
                "marker": np.tile(summary.markers[markers], len(part)),
            }
            described = _described(design, usable[part], "mean", means)
            tables.append(
                pd.DataFrame(about).join(described).assign(imputed=np.tile(was_imputed, len(part)))
            )
    if not tables:
        return pd.DataFrame(columns=[POPULATION, "marker", *ESTIMATES, "imputed"])
    table = pd.concat(tables, ignore_index=True)
    if hazards:
        estimates = pd.DataFrame(np.concatenate(hazards), columns=survival.COLUMNS)
    else:
        # Markers differ in scale, so each has a prior of its own. A marker's variance is far
        # greater in the few populations that express it than in the rest.
        estimates = _moderated(fits, pd.factorize(table["marker"])[0], cautious=True)
    table = pd.concat([table.iloc[:, :2], estimates, table.iloc[:, 2:]], axis=1)
    return table.dropna(subset="p", ignore_index=True)
