"""The table of a cohort's clusters, each with its name, cell type and lineage.

Clusters nest in cell types, and those in lineages. So this table and a cell's cluster give all
three levels, and a change of names touches nothing else.
"""

import hashlib
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from cytovi_workflow.core import keys
from cytovi_workflow.core.neighbours import rows_by_code
from cytovi_workflow.populations.arrays import row_medians
from cytovi_workflow.populations.describing import brightness, cluster_names, cluster_words
from cytovi_workflow.populations.gating import Gating
from cytovi_workflow.sheets.reading import read_sheet
from cytovi_workflow.sheets.tables import write_table

LEVELS = [keys.LINEAGE, keys.CELL_TYPE, keys.CLUSTER]
NAMES = [keys.LINEAGE, keys.CELL_TYPE, keys.CLUSTER_NAME]
CLUSTERING, MARKERS = "clustering", "markers"
NUMBERS = ["percent", "confidence", "stability"]


def clustering_id(obs: pd.DataFrame) -> str:
    """Changes when any cell changes cluster. It starts with letters, so it is never a number."""
    rows = pd.util.hash_pandas_object(obs[[keys.SAMPLE, keys.EVENT, keys.CLUSTER]], index=False)
    return "id-" + hashlib.sha256(np.sort(rows.to_numpy()).tobytes()).hexdigest()[:10]


def in_order(table: pd.DataFrame) -> pd.DataFrame:
    """Each lineage's types together, the commonest first at every level, and unassigned last."""
    ranks = [table[keys.LINEAGE] == keys.UNASSIGNED]
    for level in LEVELS[:2]:
        ranks += [-table.groupby(level)["percent"].transform("sum"), table[level]]
    return table.iloc[np.lexsort([-table["percent"], *ranks[::-1]])]


def catalogue_of(cells: AnnData, about: pd.DataFrame, gating: Gating) -> pd.DataFrame:
    """`about` has a row per cluster, with at least its `cell_type` and `lineage`."""
    obs, clusters, values = cells.obs, cells.obs[keys.CLUSTER], cells.layers[keys.CORRECTED]
    numbers = clusters.cat.categories
    by_number = {
        numbers[code]: row_medians(values[rows].T)
        for code, rows in rows_by_code(clusters.array.codes)
    }
    medians = pd.DataFrame.from_dict(by_number, "index", columns=cells.var_names)
    words = cluster_words(brightness(medians, gating).loc[about.index], about[keys.CELL_TYPE])
    names = about.reindex(columns=NAMES)[keys.CLUSTER_NAME]
    names = names.where(names.notna(), cluster_names(about[keys.CELL_TYPE], words))
    table = about.assign(
        **{keys.CLUSTER_NAME: names, MARKERS: words},
        percent=100 * clusters[~obs[keys.TOP_UP]].value_counts(normalize=True),
        confidence=obs.get(keys.TYPE_CONFIDENCE, obs.get(keys.LABEL_CONFIDENCE))
        .groupby(clusters, observed=True)
        .mean(),
        **{CLUSTERING: clustering_id(obs)},
    )
    columns = [*NAMES[::-1], "ontology", MARKERS, *NUMBERS, CLUSTERING]
    table = table.reindex(columns=columns).fillna({"percent": 0, "ontology": ""})
    return in_order(table.round(dict.fromkeys(NUMBERS, 3)).rename_axis(keys.CLUSTER))


def write_catalogue(table: pd.DataFrame, path: Path) -> None:
    write_table(table.reset_index(), path)


def read_catalogue(path: Path) -> pd.DataFrame:
    """By cluster. A table that has only cell types, as in format 1, gives each its own lineage."""
    table = pd.DataFrame(read_sheet(path, [keys.CLUSTER, keys.CELL_TYPE])).set_index(keys.CLUSTER)
    table[keys.LINEAGE] = table.get(keys.LINEAGE, table[keys.CELL_TYPE])
    numbers = table.columns.intersection(NUMBERS)
    return table.assign(**{name: pd.to_numeric(table[name]) for name in numbers})


def names_of(clusters: pd.Series, table: pd.DataFrame) -> dict[str, pd.Categorical]:
    """The columns `lineage`, `cell_type` and `cluster_name`, ordered as the table is."""
    rows, codes = table.index.get_indexer(clusters.array.categories), clusters.array.codes
    named = {name: pd.factorize(table[name].to_numpy()) for name in NAMES}
    return {
        name: pd.Categorical.from_codes(own[rows], x)[codes] for name, (own, x) in named.items()
    }
