"""Check the imputed RNA against clusters that scVI finds in the measured RNA alone."""

from pathlib import Path

import anndata
import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

from cytovi_workflow.analyses.rna.models import rna_latent
from cytovi_workflow.config.populations import Clustering
from cytovi_workflow.core import keys
from cytovi_workflow.core.ordering import natural_order
from cytovi_workflow.populations.clustering import leiden
from cytovi_workflow.report.plots import heatmap
from cytovi_workflow.report.section import Section
from cytovi_workflow.sheets.tables import write_table


def _agreement(imputed: pd.DataFrame, measured: pd.DataFrame) -> pd.DataFrame:
    """Pearson r between the rows of two tables of mean RNA, as departures from the average cell."""
    both = np.corrcoef(imputed, measured)[: len(imputed), len(imputed) :]
    return pd.DataFrame(both, imputed.index, measured.index)


def run(
    citeseq: Path,
    genes: Path,
    table: Path,
    section: Path,
    clustering: Clustering,
    epochs: int | None,
    device: str,
    seed: int,
) -> None:
    cells = anndata.read_h5ad(citeseq)
    found = np.asarray(leiden(rna_latent(cells, epochs, device, seed), clustering, seed)).astype(
        str
    )
    measured = pd.DataFrame(
        {name: np.ravel(cells.X[found == name].mean(axis=0)) for name in natural_order(found)},
        cells.var_names,
    ).T
    ranked = pd.read_csv(
        genes, sep="\t", dtype={"cluster": str, "gene": str}, keep_default_na=False
    )
    imputed = ranked.pivot(index="cluster", columns="gene", values="mean")
    imputed = (
        imputed.loc[natural_order(imputed.index)].reindex(columns=cells.var_names).dropna(axis=1)
    )
    average = pd.Series(np.ravel(cells.X.mean(axis=0)), cells.var_names)[imputed.columns]
    agreement = _agreement(imputed - average, measured[imputed.columns] - average)
    pairs = agreement.rename_axis(columns="rna_cluster").stack().rename("pearson").reset_index()
    shared = pd.crosstab(cells.obs[keys.CLUSTER].astype(str), found).stack()
    pairs["citeseq_cells"] = shared.reindex(
        pairs[["cluster", "rna_cluster"]], fill_value=0
    ).to_numpy()
    write_table(pairs, table)

    named = agreement.rename_axis(
        index="cluster: imputed RNA", columns="scVI cluster: measured RNA"
    )
    figure = heatmap(named, "Pearson r", limits=(-1, 1))
    with Section(section, "Imputed against measured RNA") as page:
        page.figure("agreement", figure, pairs, "Mean RNA profiles, less that of the average cell.")
        page.finding(
            "other",
            "A cluster's imputed RNA correlates with its closest scVI cluster of measured RNA at a "
            f"median r of {agreement.max(axis=1).median():.2f}; in CITE-seq cells the two "
            "clusterings have an adjusted Rand index of "
            f"{adjusted_rand_score(cells.obs[keys.CLUSTER], found):.2f}.",
        )
        page.method(
            "Imputed RNA was compared with Leiden clusters of an scVI model of the measured RNA.",
            "Lopez R et al. (2018) Deep generative modeling for single-cell transcriptomics. "
            "Nature Methods 15, 1053-1058.",
        )
