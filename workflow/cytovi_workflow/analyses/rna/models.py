"""The two optional scvi-tools models of the CITE-seq samples."""

from typing import Any

import numpy as np
import pandas as pd
import scvi
from anndata import AnnData

from cytovi_workflow.analyses.rna.expression import COUNTS
from cytovi_workflow.core import keys
from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.model.device import choose_device

PROTEINS = "protein_expression"
DRAWS = 10


def _counts(rna: AnnData, seed: int) -> AnnData:
    if COUNTS not in rna.layers:
        raise WorkflowError("rna.denoise and rna.check need RNA counts, and these are normalised.")
    scvi.settings.seed = seed
    return AnnData(rna.layers[COUNTS], obs=rna.obs[[keys.BATCH]].copy())


def _training(epochs: int | None, device: str) -> dict[str, Any]:
    return {
        "max_epochs": epochs,
        "accelerator": choose_device(device).type,
        "enable_progress_bar": False,
    }


def denoise_proteins(
    rna: AnnData, proteins: pd.DataFrame, epochs: int | None, device: str, seed: int
) -> pd.DataFrame:
    """totalVI's expected counts without background. `proteins` is NaN where not measured."""
    cells = _counts(rna, seed)
    counts = proteins.fillna(0).set_axis(cells.obs_names)
    if (counts < 0).any(axis=None) or (counts % 1 != 0).any(axis=None):
        raise WorkflowError("rna.denoise needs protein counts, and these are normalised.")
    # totalVI takes a protein for unmeasured in a batch where it is all zero.
    panel = proteins.isna().groupby(list(proteins.isna().T.to_numpy())).ngroup().to_numpy()
    cells.obs[keys.BATCH] = (
        cells.obs.assign(panel=panel).groupby([keys.BATCH, "panel"], observed=True).ngroup()
    )
    cells.obsm[PROTEINS] = counts
    scvi.model.TOTALVI.setup_anndata(cells, PROTEINS, batch_key=keys.BATCH)
    model = scvi.model.TOTALVI(cells)
    model.train(**_training(epochs, device))
    _, denoised = model.get_normalized_expression(
        gene_list=list(cells.var_names[:1]), n_samples=DRAWS, return_mean=True
    )
    return (
        denoised.set_axis(proteins.index).set_axis(proteins.columns, axis=1).mask(proteins.isna())
    )


def rna_latent(rna: AnnData, epochs: int | None, device: str, seed: int) -> np.ndarray:
    """scVI's latent of the measured RNA, which has seen no protein."""
    cells = _counts(rna, seed)
    scvi.model.SCVI.setup_anndata(cells, batch_key=keys.BATCH)
    model = scvi.model.SCVI(cells)
    model.train(**_training(epochs, device))
    return model.get_latent_representation()
