"""How well the panels of one donor agree on its cluster frequencies."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from cytovi_workflow.analyses.differential.units import Design


def icc(values: np.ndarray, subject: np.ndarray) -> np.ndarray:
    """Per column, the one-way intraclass correlation, ICC(1). Subjects may differ in their rows."""
    grouped = pd.DataFrame(values).groupby(subject)
    sizes, means = grouped.size().to_numpy(), grouped.transform("mean").to_numpy()
    between = np.square(means - values.mean(axis=0)).sum(axis=0) / (len(sizes) - 1)
    within = np.square(values - means).sum(axis=0) / (len(values) - len(sizes))
    typical = (len(values) - sizes @ sizes / len(values)) / (len(sizes) - 1)
    with np.errstate(invalid="ignore"):
        return (between - within) / (between + (typical - 1) * within)


def panel_agreement(
    design: Design, panels: Sequence[str], counts: np.ndarray
) -> tuple[np.ndarray, float] | None:
    """The ICC of each cluster and of all together, if three donors have several panels."""
    keys = [design.unit, np.array(panels)[design.rows]]
    totals = pd.DataFrame(counts[design.rows]).groupby(keys).sum()
    totals = totals[totals.sum(axis=1) > 0]
    totals = totals[totals.index.get_level_values(0).duplicated(keep=False)]
    unit = totals.index.get_level_values(0).to_numpy()
    if len(set(unit)) < 3:
        return None
    shares = totals.div(totals.sum(axis=1), axis=0).to_numpy()
    unit_and_cluster = unit[:, None] * shares.shape[1] + np.arange(shares.shape[1])
    return icc(shares, unit), float(icc(shares.reshape(-1, 1), unit_and_cluster.ravel())[0])
