"""Read every event once: for the tables of populations, and for what any comparison needs."""

from pathlib import Path

import h5py
import pandas as pd
from anndata.io import read_elem

from cytovi_workflow.analyses.differential.neighbourhoods import Neighbourhoods
from cytovi_workflow.core import keys
from cytovi_workflow.formats.h5ad_parts import read_parts
from cytovi_workflow.populations.catalogue import read_catalogue
from cytovi_workflow.populations.summary import Summary
from cytovi_workflow.populations.tables import PopulationTables
from cytovi_workflow.sheets.tables import write_table

VALUES_PER_CHUNK = 10_000_000


def run(
    cells: Path,
    cell_types: Path,
    sample_files: list[Path],
    samples: list[str],
    label_column: str,
    imputed: bool,
    seed: int,
    summaries: list[Path],
    neighbourhoods: Path,
    counts: Path,
    expression: Path,
) -> None:
    """`summaries` has a path per level, from the coarsest, and then one for any labels."""
    obs, var, latent = read_parts(cells, "obs", "var", f"obsm/{keys.LATENT}")
    regions = Neighbourhoods.around(latent, len(samples), seed)
    tables = PopulationTables(read_catalogue(cell_types), samples, var.index)
    groups = obs[label_column].cat.categories if label_column in obs else []
    labels, size = Summary.empty(len(samples), groups, var.index), VALUES_PER_CHUNK // len(var)
    for row, path in enumerate(sample_files):
        with h5py.File(path) as file:
            regions.add(row, read_elem(file["obs"][keys.NEAREST_CELL]))
            values = file["layers"][keys.IMPUTED] if imputed else file["X"]
            tables.add(row, read_elem(file["obs"][keys.CLUSTER]), values)
            measured = read_elem(file["var"][keys.MEASURED]) & bool(len(values))
            tables.clusters.measured[row] = labels.measured[row] = measured
            if len(groups):
                codes = pd.Categorical(read_elem(file["obs"][label_column]), groups).codes
                for start in range(0, len(values), size):
                    labels.add(row, codes[start : start + size], values[start : start + size])
    labels.events = tables.clusters.events
    regions.save(neighbourhoods)
    for summary, path in zip([*tables.summaries().values(), labels], summaries, strict=False):
        summary.save(path)
    write_table(tables.counts(), counts)
    write_table(tables.expression(), expression)
