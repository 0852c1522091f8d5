"""The figure of model-based differential expression."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from cytovi_workflow.core.ordering import natural_order
from cytovi_workflow.report.plots import heatmap

SHOWN_MARKERS = 50


def fold_changes(table: pd.DataFrame) -> Figure:
    imputed = table.groupby("marker")[["imputed_test", "imputed_reference"]].max().max(axis=1) > 0
    changes = table.pivot_table("lfc_median", "contrast", "marker")
    largest = changes.abs().max().nlargest(SHOWN_MARKERS).index
    changes = changes.loc[natural_order(changes.index), largest]
    changes = changes.rename(columns=lambda marker: f"{marker}*" if imputed[marker] else marker)
    reach = np.clip(np.ceil(2 * changes.abs().max(axis=None)) / 2, 0.5, 3)
    changes.index = changes.index.str.replace(r" vs \d+ others$", " vs rest", regex=True)
    return heatmap(changes, "median log2 fold change", limits=(-reach, reach))
