"""Which population each cell of a result file belongs to."""

from pathlib import Path

import h5py
import pandas as pd
from anndata.io import read_elem
from pydantic import BaseModel

from cytovi_workflow.core import keys
from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.populations.annotation import find_clusters
from cytovi_workflow.populations.catalogue import NAMES, names_of

SEEN = "clusterings_used"
"""The folder of work files that ties cluster numbers to the clustering they were meant for."""


def read_populations(path: Path, column: str, catalogue: pd.DataFrame) -> pd.Series:
    """One `obs` column, as a categorical. Names are looked up from the cluster."""
    if column in NAMES:
        return pd.Series(
            names_of(read_populations(path, keys.CLUSTER, catalogue), catalogue)[column]
        )
    with h5py.File(path) as file:
        if column not in file["obs"]:
            raise WorkflowError(
                f"The cells have no '{column}', as no sample has labels. Choose `column: "
                "cell_type`, `lineage` or `cluster`, or add a `labels` column to the sample sheet."
            )
        return pd.Series(read_elem(file["obs"][column]), dtype="category")


def with_checked_clusters[S: BaseModel](
    settings: S, section: str, fields: list[str], catalogue: pd.DataFrame, work: Path
) -> S:
    """With the clusters that its keys give, or its `within` does, as numbers that still hold."""

    def checked(column: str, named: list[str], key: str) -> list[str]:
        is_cluster = column.casefold() == keys.CLUSTER
        return (
            find_clusters(named, catalogue, f"{section}.{key}", work / SEEN)
            if is_cluster
            else named
        )

    given = settings.model_dump()
    found: dict[str, object] = {key: checked(given["column"], given[key], key) for key in fields}
    if within := given.get("within"):
        found["within"] = {name: checked(name, named, "within") for name, named in within.items()}
    return settings.model_copy(update=found)
