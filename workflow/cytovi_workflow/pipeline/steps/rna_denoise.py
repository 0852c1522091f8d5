"""Write a copy of each CITE-seq sample's proteins, denoised by totalVI, for ingest to read."""

from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from cytovi_workflow.analyses.rna.expression import load_rna
from cytovi_workflow.analyses.rna.models import PROTEINS, denoise_proteins
from cytovi_workflow.analyses.rna.reading import read_proteins
from cytovi_workflow.core import keys


def run(
    sources: list[Path],
    copies: list[Path],
    batches: list[str],
    genes: int,
    epochs: int | None,
    device: str,
    seed: int,
) -> None:
    tables = [read_proteins(path) for path in sources]
    rna = load_rna(sources, [slice(None)] * len(sources), genes)
    rna.obs[keys.BATCH] = np.repeat(batches, [len(table) for table in tables])
    denoised = denoise_proteins(rna, pd.concat(dict(enumerate(tables))), epochs, device, seed)
    for number, (table, copy) in enumerate(zip(tables, copies, strict=True)):
        proteins = denoised.loc[number, table.columns].reset_index(drop=True).rename(index=str)
        AnnData(obs=proteins[[]], obsm={PROTEINS: proteins}).write_h5ad(copy)
