"""Genes ranked per cluster, and how transcripts follow their proteins."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from cytovi_workflow.analyses.rna.impute import RnaImputer, neighbour_mean
from cytovi_workflow.core import keys

# Added to counts per 10,000, so that a gene at next to nothing has no large fold change.
PSEUDOCOUNT = 0.1
MIN_CELLS = 20


def rank_genes(
    chunks: Iterable[tuple[slice, np.ndarray]], clusters: pd.Series, genes: pd.Index
) -> pd.DataFrame:
    """Each cluster against all other cells, by the standardised difference of their means.

    There are no p-values: cells that share neighbours are not independent measurements.
    """
    codes, names = pd.factorize(clusters, sort=True)
    member = sparse.csc_matrix((np.ones(len(codes)), (codes, np.arange(len(codes)))))
    sums = np.zeros((2, len(names), len(genes)))
    for rows, values in chunks:
        sums += member[:, rows] @ values, member[:, rows] @ values**2
    cells = np.bincount(codes)[:, None]
    with np.errstate(invalid="ignore", divide="ignore"):
        mean, square = sums / cells
        rest, rest_square = (sums.sum(axis=1, keepdims=True) - sums) / (len(codes) - cells)
    spread = np.sqrt(((square - mean**2 + rest_square - rest**2) / 2).clip(1e-6))
    level, rest_level = (np.expm1(x.clip(0, 50)) + PSEUDOCOUNT for x in (mean, rest))
    table = pd.DataFrame(
        {
            "cluster": np.repeat(np.asarray(names), len(genes)),
            "gene": np.tile(genes, len(names)),
            "score": ((mean - rest) / spread).ravel(),
            "log2_fold_change": np.log2(level / rest_level).ravel(),
            "mean": mean.ravel(),
            "mean_rest": rest.ravel(),
        }
    )
    order = np.lexsort((-table["score"], np.arange(len(table)) // len(genes)))
    table = table.iloc[order].reset_index(drop=True)
    table.insert(1, "rank", np.arange(len(table)) % len(genes) + 1)
    return table


def _pearson(first: np.ndarray, second: np.ndarray) -> float:
    return pd.Series(first).corr(pd.Series(second), min_periods=MIN_CELLS)


def protein_correlations(
    proteins: AnnData, neighbours: np.ndarray, imputer: RnaImputer, genes: Mapping[str, str]
) -> pd.DataFrame:
    """Per technology, each measured protein against its gene's RNA.

    In CITE-seq cells that RNA is measured. `held_out` says how well a gene can be imputed: it
    correlates the measured RNA of CITE-seq cells with the mean of their other neighbours.
    """
    technology = proteins.obs[keys.TECHNOLOGY]
    rows = []
    for marker, gene in genes.items():
        expression = imputer.citeseq.X[:, [imputer.citeseq.var_names.get_loc(gene)]]
        rna = neighbour_mean(expression, neighbours).ravel()
        protein = proteins.X[:, proteins.var_names.get_loc(marker)]
        held_out = neighbour_mean(expression, imputer.held_out).ravel()
        reliability = _pearson(expression.toarray().ravel(), held_out)
        for name, own in technology.groupby(technology, observed=True).indices.items():
            if cells := np.isfinite(protein[own]).sum():
                origin = "imputed" if proteins.obs["imputed"].iloc[own[0]] else "measured"
                pearson = _pearson(protein[own], rna[own])
                rows.append((marker, gene, name, origin, cells, pearson, reliability))
    columns = ["marker", "gene", "technology", "rna", "cells", "pearson", "held_out"]
    return pd.DataFrame(rows, columns=columns)
