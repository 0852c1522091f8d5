"""What markers a group of cells expresses."""

from pathlib import Path

import numpy as np
import pandas as pd

from cytovi_workflow.core.keys import CORRECTED
from cytovi_workflow.formats.h5ad_parts import read_parts

SHOWN = 5
WIDEST = 5


def measured_values(cells: Path) -> pd.DataFrame:
    """Batch-corrected values, NaN where the marker was not measured."""
    var, raw, corrected = read_parts(cells, "var", "X", f"layers/{CORRECTED}")
    corrected[np.isnan(raw)] = np.nan
    return pd.DataFrame(corrected, columns=var.index, copy=False)


def like_units(values: np.ndarray) -> np.ndarray:
    """Per marker, 1; or what brings one with a far wider range than the others' down to theirs."""
    ranges = np.ptp(np.quantile(values[:20_000], [0.01, 0.99], axis=0), axis=0)
    ratios = ranges / (np.median(ranges) or 1)
    return np.where(ratios > WIDEST, ratios, 1).astype(np.float32)


def top_markers(values: pd.DataFrame, groups: np.ndarray) -> pd.DataFrame:
    """Per group, the markers whose mean is furthest above and below that of all cells."""
    shifts = (values.groupby(groups).mean() - values.mean()) / values.std()

    def names(shift: pd.Series) -> str:
        return ", ".join(shift[shift > 0.5].nlargest(SHOWN).index)

    return pd.DataFrame(
        {"high": shifts.apply(names, axis=1), "low": (-shifts).apply(names, axis=1)}
    )
