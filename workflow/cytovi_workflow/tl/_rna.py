from collections.abc import Mapping

import numpy as np
from anndata import AnnData
from scipy import sparse

from cytovi_workflow.analyses.rna.genes import genes_of, present
from cytovi_workflow.analyses.rna.impute import RnaImputer, neighbour_mean
from cytovi_workflow.analyses.rna.summaries import protein_correlations, rank_genes
from cytovi_workflow.core import keys
from cytovi_workflow.core.errors import WorkflowError, some
from cytovi_workflow.pp._cohort import as_cohort, config_of, require

MOST_VALUES = 1_000_000_000
RANKED, CORRELATIONS = "ranked_genes", "correlations"


def impute_rna(
    adata: AnnData,
    rna: AnnData,
    *,
    neighbours: int = 20,
    marker_genes: Mapping[str, str] | None = None,
    seed: int = 0,
) -> AnnData:
    """Give each cytometry cell the mean RNA of its nearest CITE-seq cells.

    Parameters
    ----------
    adata
        Cytometry cells and the proteins of CITE-seq cells, joined by :func:`integrate`.
    rna
        The normalised RNA of those CITE-seq cells, under the names that they have in `adata`.
    neighbours
        CITE-seq cells averaged per cytometry cell.
    marker_genes
        The gene of each marker that the built-in list lacks or gets wrong.
    seed
        Seeds the search for neighbours.

    Returns
    -------
    AnnData
        The cells of `adata` by the genes of `rna`. CITE-seq cells keep their own RNA, and
        `obs["imputed"]` marks the others. `uns["correlations"]` compares genes with their proteins.
        If there are clusters, `uns["ranked_genes"]` ranks the genes of each.
    """
    settings = config_of(rna={"neighbours": neighbours, "marker_genes": marker_genes or {}}).rna
    assert settings
    require(adata, keys.LATENT, made_by="cw.tl.integrate")
    if adata.obs_names.has_duplicates or rna.obs_names.has_duplicates:
        raise WorkflowError("Cells are matched by their obs_names, so those must be unique.")
    if not (shared := rna.obs_names.isin(adata.obs_names)).any():
        raise WorkflowError(f"No cell of `rna`, such as {some(rna.obs_names[:3])}, is in `adata`.")
    if adata.n_obs * rna.n_vars > MOST_VALUES:
        raise WorkflowError(
            f"{adata.n_obs:,} cells by {rna.n_vars:,} genes are over the limit of {MOST_VALUES:,} "
            "values. Choose fewer genes, or use the workflow, which writes them in pieces."
        )
    cells, rna = as_cohort(adata), rna[shared]
    latent = cells.obsm[keys.LATENT][cells.obs_names.get_indexer(rna.obs_names)]
    measured = AnnData(
        sparse.csr_matrix(rna.X, dtype=np.float32), var=rna.var.copy(), obsm={keys.LATENT: latent}
    )
    imputer = RnaImputer(measured, settings.neighbours, seed)
    nearest = imputer.match(cells, rna.obs_names.get_indexer(cells.obs_names))
    result = AnnData(
        neighbour_mean(measured.X, nearest), cells.obs, measured.var, obsm=dict(cells.obsm)
    )
    query = np.flatnonzero(cells.obs["imputed"])
    if keys.CLUSTER in cells.obs and len(query):
        clusters = cells.obs[keys.CLUSTER].iloc[query]
        result.uns[RANKED] = rank_genes(imputer.chunks(nearest[query]), clusters, rna.var_names)
    if keys.TECHNOLOGY not in adata.obs:
        cells.obs[keys.TECHNOLOGY] = np.where(cells.obs["imputed"], "cytometry", "citeseq")
    encoded = genes_of(cells.var_names, settings.marker_genes)
    found = present(encoded.values(), rna.var_names)
    pairs = {marker: found[gene] for marker, gene in encoded.items() if gene in found}
    result.uns[CORRELATIONS] = protein_correlations(cells, nearest, imputer, pairs)
    return result
