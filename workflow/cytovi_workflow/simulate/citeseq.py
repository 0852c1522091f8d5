"""What CITE-seq records of cells: antibody counts over a background, and RNA counts."""

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from cytovi_workflow.analyses.rna.genes import genes_of
from cytovi_workflow.simulate.cohort import SimulatedCells
from cytovi_workflow.simulate.instruments import COFACTORS
from cytovi_workflow.simulate.tissue import Tissue, stream

OTHER_GENES = 300
CYTOTOXIC = {"NK": 12.0, "Activated CD8 T": 5.0, "CD8 T": 2.0}
"""Counts of NKG7 per cell, a gene that no marker stands for."""


def expected_rna(cells: SimulatedCells, tissue: Tissue, seed: int) -> pd.DataFrame:
    """Each marker's gene follows its protein; other genes are raised in some populations."""
    genes = list(genes_of(tissue.markers, {}).values())
    names = cells.population.categories
    random = stream(seed, "genes")
    shape = (len(names), OTHER_GENES)
    raised = np.where(random.random(shape) < 0.08, random.uniform(3, 10, shape), 1)
    by_population = np.column_stack(
        [
            [CYTOTOXIC.get(name, 0.05) for name in names],
            random.lognormal(-0.5, 1.2, OTHER_GENES) * raised,
        ]
    )
    return pd.DataFrame(
        np.column_stack(
            [0.2 * np.sinh(cells.truth.clip(0)), by_population[cells.population.codes]]
        ),
        columns=[*genes, "NKG7", *(f"G{number + 1:03}" for number in range(OTHER_GENES))],
    )


def sequence(
    cells: SimulatedCells, markers: list[str], rna: pd.DataFrame, random: np.random.Generator
) -> AnnData:
    depth = random.lognormal(0, 0.25, (len(rna), 1))
    counts = random.poisson(depth * rna * random.gamma(5, 1 / 5, rna.shape))
    background = random.lognormal(1, 0.4, (len(rna), 1))
    antibodies = random.poisson(
        background + 4 * COFACTORS["citeseq"] * np.sinh(cells.stained.clip(0))
    )
    recorded = AnnData(
        sparse.csr_matrix(counts, dtype=np.float32), var=pd.DataFrame(index=rna.columns)
    )
    recorded.obsm["protein_expression"] = pd.DataFrame(antibodies, recorded.obs_names, markers)
    return recorded
