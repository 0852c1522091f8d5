"""Read every event once, and keep what any comparison needs."""

from pathlib import Path

import h5py
import numpy as np
import pandas as pd
from anndata.io import read_elem

from cytovi_workflow.analyses.differential.neighbourhoods import Neighbourhoods
from cytovi_workflow.core import keys
from cytovi_workflow.formats.h5ad_parts import read_parts
from cytovi_workflow.populations.summary import Summary

VALUES_PER_CHUNK = 10_000_000


def run(
    cells: Path,
    sample_files: list[Path],
    label_column: str | None,
    imputed: bool,
    seed: int,
    clusters: Path,
    neighbourhoods: Path,
    labels: Path | None = None,
) -> None:
    obs, var, latent = read_parts(cells, "obs", "var", f"obsm/{keys.LATENT}")
    regions = Neighbourhoods.around(latent, len(sample_files), seed)
    outputs = {keys.CLUSTER: clusters} | ({label_column: labels} if label_column and labels else {})
    summaries = {
        column: Summary.empty(
            len(sample_files), obs[column].cat.categories if column in obs else [], var.index
        )
        for column in outputs
    }
    size = VALUES_PER_CHUNK // len(var)
    for row, path in enumerate(sample_files):
        with h5py.File(path) as file:
            regions.add(row, read_elem(file["obs"][keys.NEAREST_CELL]))
            raw = file["X"]
            order = read_elem(file["var"]).index.get_indexer(var.index)
            values = file["layers"][keys.IMPUTED] if imputed else raw
            codes = {
                column: pd.Categorical(read_elem(file["obs"][column]), summary.groups).codes
                if column in file["obs"]
                else np.full(len(raw), -1)
                for column, summary in summaries.items()
            }
            for start in range(0, len(raw), size):
                chunk = values[start : start + size][:, order]
                for column, groups in codes.items():
                    summaries[column].measured[row] = ~np.isnan(raw[0][order])
                    summaries[column].add(row, groups[start : start + size], chunk)
    regions.save(neighbourhoods)
    for column, summary in summaries.items():
        summary.save(outputs[column])
