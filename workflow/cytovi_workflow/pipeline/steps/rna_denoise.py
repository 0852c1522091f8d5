"""Write a copy of each CITE-seq sample, denoised and batch-corrected by totalVI."""

from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from cytovi_workflow.analyses.rna.expression import load_rna
from cytovi_workflow.analyses.rna.genes import marker_genes
from cytovi_workflow.analyses.rna.models import PROTEINS, denoise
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
    wanted: tuple[str, ...] = (),
) -> None:
    tables = [read_proteins(path) for path in sources]
    proteins = pd.concat(dict(enumerate(tables)))
    rna = load_rna(sources, [slice(None)] * len(sources), genes, [*wanted, *marker_genes(proteins)])
    sample = proteins.index.get_level_values(0)
    rna.obs[keys.BATCH] = np.take(batches, sample)
    expression, denoised = denoise(rna, proteins, epochs, device, seed)
    for number, (table, copy) in enumerate(zip(tables, copies, strict=True)):
        own = denoised.loc[number, table.columns].reset_index(drop=True).rename(index=str)
        cells = AnnData(expression[sample == number], own[[]], rna.var, obsm={PROTEINS: own})
        cells.write_h5ad(copy)
