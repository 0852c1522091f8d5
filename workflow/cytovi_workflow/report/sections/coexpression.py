"""Whether imputed markers go together as the measured ones do."""

import numpy as np
import pandas as pd

from cytovi_workflow.report.cells import PlottedCells
from cytovi_workflow.report.section import Section

MOST_CELLS = 30_000
FEWEST_CELLS = 500
LARGE_CHANGE = 0.3
# Less is enough where markers that avoid each other come to go together, or the reverse.
LARGE_REVERSAL = 0.15
MOST_NAMED = 8


def _sums(values: np.ndarray, used: np.ndarray) -> np.ndarray:
    """Per pair, over the cells in which both are `used`: the sums of 1, x, x squared and xy."""
    ones, x = used.astype(float), np.where(used, values, 0)
    return np.array([ones.T @ ones, x.T @ ones, (x**2).T @ ones, x.T @ x])


def _pearson(sums: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore", divide="ignore"):
        mean, square, product = sums[1:] / np.where(sums[0] >= FEWEST_CELLS, sums[0], np.nan)
        variance = square - mean**2
        return (product - mean * mean.T) / np.sqrt(variance * variance.T)


def changed_pairs(values: pd.DataFrame, measured: np.ndarray) -> pd.DataFrame:
    """Pairs whose correlation where both were measured is far from that where one is imputed.

    Pairs of two imputed markers come first, and among them those that are most invented.
    """
    filled = values.to_numpy(float)
    known = np.isfinite(filled)
    together = _sums(filled, measured & known)
    first, second = np.triu_indices(values.shape[1], 1)
    pairs = pd.DataFrame(
        {
            "marker": values.columns[first],
            "other": values.columns[second],
            "measured_r": _pearson(together)[first, second],
            "imputed_r": _pearson(_sums(filled, known) - together)[first, second],
        }
    )
    support = pairs["measured_r"] * np.sign(pairs["imputed_r"])
    change = (pairs["imputed_r"] - pairs["measured_r"]).abs()
    is_changed = change > np.where(support < 0, LARGE_REVERSAL, LARGE_CHANGE)
    shared = measured.all(axis=0)
    order = np.lexsort([support - change, shared[first] | shared[second]])
    return pairs.iloc[order[is_changed.to_numpy()[order]]]


def describe_coexpression(section: Section, cells: PlottedCells) -> None:
    drawn = cells.draw(MOST_CELLS, seed=0)
    pairs = changed_pairs(pd.DataFrame(drawn.after, columns=cells.markers), drawn.measured)
    if pairs.empty:
        return
    named = [
        f"{one} with {other} (r = {measured:+.2f} measured, {imputed:+.2f} imputed)"
        for one, other, measured, imputed in pairs.head(MOST_NAMED).itertuples(index=False)
    ]
    more = f" and {len(pairs) - MOST_NAMED} more pairs" * (len(pairs) > MOST_NAMED)
    section.caution(
        f"Imputation changes which markers go together: {', '.join(named)}{more}. Read "
        "co-expression where both markers were measured, or from outputs.imputed_draw."
    )
    section.table(
        "coexpression",
        pairs,
        "Pairs of markers whose correlation in the cells that measured both is far from that in "
        "the other cells, where one or both are imputed.",
    )
