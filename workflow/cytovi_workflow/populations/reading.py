"""Which population each cell of a result file belongs to."""

from pathlib import Path

import h5py
import pandas as pd
from anndata.io import read_elem

from cytovi_workflow.core import keys
from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.populations.annotation import read_cell_types


def read_populations(path: Path, column: str, cell_types: Path | None) -> pd.Series:
    """One `obs` column, as a categorical. `cell_type` is looked up from the cluster."""
    if column == keys.CELL_TYPE:
        if cell_types is None:
            raise WorkflowError("`column: cell_type` needs an `annotation` section in the config.")
        clusters = read_populations(path, keys.CLUSTER, None)
        return clusters.map(read_cell_types(cell_types)).astype("category")
    with h5py.File(path) as file:
        if column not in file["obs"]:
            raise WorkflowError(
                f"The cells have no '{column}', as no sample has labels. Add a `labels` column to "
                "the sample sheet, or choose `column: cluster` or `column: cell_type`."
            )
        return pd.Series(read_elem(file["obs"][column]), dtype="category")
