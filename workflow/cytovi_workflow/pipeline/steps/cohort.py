"""Join the subsample with the sheet's columns and with what each analysis found."""

from pathlib import Path

import pandas as pd
from anndata import read_h5ad

from cytovi_workflow.core import keys
from cytovi_workflow.populations.catalogue import names_of, read_catalogue
from cytovi_workflow.sheets.obs_columns import sheet_table


def run(
    cells: Path,
    cell_types: Path,
    cell_columns: list[Path],
    marker_columns: list[Path],
    cohort: Path,
    metadata: dict[str, dict[str, str]],
) -> None:
    joined = read_h5ad(cells)
    joined.obs = joined.obs.assign(**names_of(joined.obs[keys.CLUSTER], read_catalogue(cell_types)))
    sheet = sheet_table(metadata).loc[joined.obs[keys.SAMPLE].astype(str)]
    # Categorical covariates stay as the model registered them.
    registered = sheet.columns.intersection(joined.obs.columns)
    registered = [name for name in registered if f"{name}_scaled" not in joined.obs]
    for table in [sheet.drop(columns=registered), *map(pd.read_parquet, cell_columns)]:
        for name, column in table.items():
            joined.obs[name] = column.array
    for path in marker_columns:
        joined.var = joined.var.join(pd.read_parquet(path))
    joined.write_h5ad(cohort)
