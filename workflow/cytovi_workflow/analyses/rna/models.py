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
CELLS_AT_ONCE = 2048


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


def _decoded(model: Any, batch: int, depth: float) -> list[np.ndarray]:
    """Every cell's genes and proteins as in one batch. totalVI holds all draws, hence the parts."""
    rows = np.arange(model.adata.n_obs)
    parts = [
        model.get_normalized_expression(
            indices=part,
            transform_batch=batch,
            library_size=depth,
            n_samples=DRAWS,
            return_numpy=True,
        )
        for part in np.array_split(rows, 1 + len(rows) // CELLS_AT_ONCE)
    ]
    return [np.concatenate(half) for half in zip(*parts, strict=True)]


def denoise(
    rna: AnnData, proteins: pd.DataFrame, epochs: int | None, device: str, seed: int
) -> tuple[np.ndarray, pd.DataFrame]:
    """totalVI's RNA, on the scale of `rna.X`, and its protein counts without background.

    Both are means over batches, and so corrected. `proteins` is NaN where not measured.
    """
    cells, proteins = _counts(rna, seed), proteins.astype(float)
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

    depth = float(rna.X.expm1().sum() / rna.n_obs)
    measured = proteins.notna().groupby(cells.obs[keys.BATCH].to_numpy()).any()
    genes, denoised = np.zeros(rna.shape, np.float32), np.zeros(proteins.shape)
    # A batch that lacks a protein has learnt nothing about it.
    for batch, weights in (measured / measured.sum()).iterrows():
        own_genes, own_proteins = _decoded(model, batch, depth)
        genes += own_genes / len(measured)
        denoised += own_proteins * weights.to_numpy()
    return np.log1p(genes), proteins.mask(proteins.notna(), denoised)


def rna_latent(rna: AnnData, epochs: int | None, device: str, seed: int) -> np.ndarray:
    """scVI's latent of the measured RNA, which has seen no protein."""
    cells = _counts(rna, seed)
    scvi.model.SCVI.setup_anndata(cells, batch_key=keys.BATCH)
    model = scvi.model.SCVI(cells)
    model.train(**_training(epochs, device))
    return model.get_latent_representation()
