"""Impute RNA from the CITE-seq samples, rank genes, and compare transcripts with proteins."""

from pathlib import Path

import anndata
import numpy as np
import pandas as pd
from anndata import AnnData

from cytovi_workflow.analyses.rna.expression import COUNTS, load_rna
from cytovi_workflow.analyses.rna.genes import genes_of, present
from cytovi_workflow.analyses.rna.impute import RnaImputer, neighbour_mean
from cytovi_workflow.analyses.rna.summaries import protein_correlations, rank_genes
from cytovi_workflow.config.analyses import Rna
from cytovi_workflow.core import keys
from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.formats.h5ad_parts import read_parts
from cytovi_workflow.report.section import Section
from cytovi_workflow.report.sections import rna as figures
from cytovi_workflow.sheets.levels import listed
from cytovi_workflow.sheets.tables import write_table

COLUMNS = [keys.SAMPLE, keys.BATCH, keys.TECHNOLOGY, keys.EVENT, keys.CLUSTER]
MAPPED_GENES = 8
MAPPED_CELLS = 20_000
UNMATCHED_DISTANCE = 1.5


def _read_cells(path: Path, *parts: str) -> AnnData:
    obs, latent, umap = read_parts(path, "obs", f"obsm/{keys.LATENT}", f"obsm/{keys.UMAP}")
    return AnnData(
        obs=obs.filter([*COLUMNS, keys.PREDICTED_LABEL]),
        obsm={keys.LATENT: latent, keys.UMAP: umap},
        **dict(zip(parts, read_parts(path, *parts), strict=True)),
    )


def _citeseq_cells(
    sources: list[Path],
    denoised: tuple[Path, ...],
    files: list[Path],
    wanted: list[str],
    count: int,
) -> AnnData:
    samples = [_read_cells(path) for path in files]
    rows = [sample.obs[keys.EVENT].to_numpy() for sample in samples]
    rna = load_rna(denoised or sources, rows, count, wanted)
    if denoised:
        # rna.check clusters the counts as they were measured.
        counted = load_rna(sources, rows, 0, rna.var_names)[:, rna.var_names]
        rna.layers[COUNTS] = counted.layers[COUNTS].copy()
    cells = anndata.concat(samples, index_unique="-")
    rna.obs, rna.obsm = cells.obs, dict(cells.obsm)
    return rna


def _match(cells: AnnData, imputer: RnaImputer) -> np.ndarray:
    known, asked = (
        pd.MultiIndex.from_frame(part.obs[[keys.SAMPLE, keys.EVENT]])
        for part in (imputer.citeseq, cells)
    )
    return imputer.match(cells, known.get_indexer(asked))


def _describe_matches(page: Section, query: pd.DataFrame, citeseq: pd.DataFrame) -> None:
    table = query.groupby(keys.CLUSTER, observed=True)["distance"].agg(
        cytometry_cells="size", median_distance="median"
    )
    table["citeseq_cells"] = citeseq[keys.CLUSTER].value_counts().reindex(table.index, fill_value=0)
    caption = "How far each cluster lies from CITE-seq cells: 99% of those are within 1 of theirs."
    page.table("matches", table.reset_index(), caption)
    if len(far := table.index[table["median_distance"] > UNMATCHED_DISTANCE]):
        page.caution(
            f"No CITE-seq cells resemble cluster {listed(far)}: their imputed RNA is that of other "
            "kinds of cell."
        )


def run(
    cells: Path,
    sources: list[Path],
    citeseq_files: list[Path],
    cytometry_files: list[Path],
    citeseq: Path,
    cohort: Path,
    genes: Path,
    correlations: Path,
    section: Path,
    settings: Rna,
    seed: int,
    samples: Path | None = None,
    denoised: tuple[Path, ...] = (),
) -> None:
    proteins = _read_cells(cells, "X", "var")
    encoded = genes_of(proteins.var_names, settings.marker_genes)
    asked = settings.asked
    measured = _citeseq_cells(
        sources, denoised, citeseq_files, [*asked, *encoded.values()], settings.genes
    )
    found = present([*asked, *encoded.values()], measured.var_names)
    if lacking := [gene for gene in asked if gene not in found]:
        raise WorkflowError(f"Gene {listed(lacking)} is not in every CITE-seq sample.")
    measured.write_h5ad(citeseq)
    imputer = RnaImputer(measured, settings.neighbours, seed)
    if samples:
        samples.mkdir()
        for source in cytometry_files:
            events = _read_cells(source)
            imputer.write(samples / source.name, events, _match(events, imputer))
    neighbours = _match(proteins, imputer)
    imputer.write(cohort, proteins, neighbours)

    query = np.flatnonzero(proteins.obs["imputed"])
    clusters = proteins.obs[keys.CLUSTER].iloc[query]
    ranked = rank_genes(imputer.chunks(neighbours[query]), clusters, measured.var_names)
    write_table(ranked, genes)
    pairs = {marker: found[gene] for marker, gene in encoded.items() if gene in found}
    correlated = protein_correlations(proteins, neighbours, imputer, pairs)
    write_table(correlated, correlations)

    best = ranked.loc[ranked["rank"] == 1, "gene"]
    mapped = list(dict.fromkeys([*(found[gene] for gene in settings.include), *best]))[
        :MAPPED_GENES
    ]
    shown = np.random.default_rng(seed).permutation(query)[:MAPPED_CELLS]
    values = neighbour_mean(measured[:, mapped].X, neighbours[shown])
    with Section(section, "Imputed RNA") as page:
        figures.gene_maps(
            page, proteins.obsm[keys.UMAP][shown], pd.DataFrame(values, columns=mapped)
        )
        figures.ma_plots(page, ranked)
        if pairs:
            figures.correlation_plot(page, correlated)
        _describe_matches(page, proteins.obs.iloc[query], measured.obs)
        page.caution("RNA in cytometry cells is imputed, and shows only what their proteins imply.")
        if settings.denoise:
            page.method(
                "CITE-seq protein and RNA counts were denoised and batch-corrected with totalVI.",
                "Gayoso A et al. (2021) Joint probabilistic modeling of single-cell multi-omic "
                "data with totalVI. Nature Methods 18, 272-282.",
            )
        page.method(
            f"The RNA of {measured.n_vars:,} genes was imputed as the mean of each cell's "
            f"{settings.neighbours} nearest of {measured.n_obs:,} CITE-seq cells in the latent."
        )
