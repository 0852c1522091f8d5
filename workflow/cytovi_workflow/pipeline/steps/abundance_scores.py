"""One comparison's label-free abundance scores and DA clusters."""

from pathlib import Path

from anndata import AnnData

from cytovi_workflow.analyses.differential.abundance import score_abundance
from cytovi_workflow.analyses.differential.neighbourhoods import Neighbourhoods
from cytovi_workflow.config.differential import Abundance, Comparison
from cytovi_workflow.core import keys
from cytovi_workflow.formats.h5ad_parts import read_parts
from cytovi_workflow.populations.profiles import measured_values
from cytovi_workflow.report.section import Section
from cytovi_workflow.report.sections.abundance import abundance_scores, score_scales
from cytovi_workflow.sheets.levels import Sheet
from cytovi_workflow.sheets.tables import write_table

PLACES = (keys.LATENT, keys.LATENT_SD, keys.UMAP)
METHODS = {
    "neighbours": "the log2 ratio of the groups' mean shares of events in its neighbourhood of the "
    "latent space, without its own donor",
    "stock": "the log ratio of the groups' median sample densities, as in scvi-tools",
}


def run(
    name: str,
    comparison: Comparison,
    sheet: Sheet,
    settings: Abundance,
    seed: int,
    cells: Path,
    neighbourhoods: Path,
    columns: Path,
    table: Path,
    counts: Path,
    section: Path,
) -> None:
    obs, *places = read_parts(cells, "obs", *(f"obsm/{key}" for key in PLACES))
    placed = AnnData(obs=obs, obsm=dict(zip(PLACES, places, strict=True)))
    regions, values = Neighbourhoods.load(neighbourhoods), measured_values(cells)
    scored = score_abundance(name, placed, values, sheet, regions, comparison, settings, seed)
    scored.cells.to_parquet(columns)
    write_table(found := scored.clusters, table)
    write_table(scored.counts, counts)

    with Section(section, f"Abundance scores: {name}") as report:
        report.contents.scales = score_scales(scored)
        report.figure(
            "scores_umap",
            *abundance_scores(scored, placed.obsm[keys.UMAP], seed),
            "Label-free abundance scores, and the DA clusters built on them. Red cells are more "
            "common in the group named first. A score describes; it is not a test.",
        )
        report.table(
            "top_da_clusters",
            found[found["rank"] <= 3],
            "The three DA clusters most enriched in each group. They were chosen by the condition, "
            "so their effects are optimistic; p and FDR allow for that choice.",
        )
        if scored.agreement is not None:
            report.note(
                f"Panels agree on DA cluster frequencies with an ICC of {scored.agreement:.3f}."
            )
        report.method(
            f"For '{name}', each cell's abundance score was {METHODS[settings.score]}. DA clusters "
            f"were found by {'k-means' if settings.clusters == 'kmeans' else 'Leiden'} on the "
            "latent joined with the scores, and tested by repeating the whole procedure on "
            f"{settings.permutations} shuffles of the condition."
        )
