"""One comparison's label-free abundance scores and DA clusters."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from cytovi_workflow.analyses.differential.agreement import panel_agreement
from cytovi_workflow.analyses.differential.da_clusters import DA_CLUSTER, Scorer, da_clusters
from cytovi_workflow.analyses.differential.design import (
    designs,
    measured_in,
    overall_design,
    with_panels,
)
from cytovi_workflow.analyses.differential.neighbourhoods import Neighbourhoods
from cytovi_workflow.analyses.differential.scores import cell_scores, region_scorer
from cytovi_workflow.analyses.differential.stock_score import SampleDensities
from cytovi_workflow.analyses.differential.units import Design
from cytovi_workflow.config.differential import Abundance, Comparison
from cytovi_workflow.core import keys
from cytovi_workflow.core.hdf5_names import hdf5_name
from cytovi_workflow.formats.h5ad_parts import read_parts
from cytovi_workflow.populations.profiles import measured_values, top_markers
from cytovi_workflow.report.section import Section
from cytovi_workflow.report.sections import comparison_figures as figures
from cytovi_workflow.sheets.levels import Sheet
from cytovi_workflow.sheets.tables import write_table

PLOTTED_CELLS = 30_000
METHODS = {
    "neighbours": "the log2 ratio of the groups' mean shares of events in its neighbourhood of the "
    "latent space, without its own donor",
    "stock": "the log ratio of the groups' median sample densities, as in scvi-tools",
}


def _score(
    cells: Path, sheet: Sheet, regions: Neighbourhoods, contrasts: list[Design], method: str
) -> tuple[list[np.ndarray], Scorer]:
    """Each contrast's scores of the cells, and a way to score the neighbourhoods."""
    (obs,) = read_parts(cells, "obs")
    sample = pd.Index(sheet[keys.SAMPLE]).get_indexer(obs[keys.SAMPLE])
    if method == "neighbours":
        scores = [cell_scores(design, regions, sample) for design in contrasts]
        return scores, region_scorer(regions.counts)
    mean, sd = read_parts(cells, f"obsm/{keys.LATENT}", f"obsm/{keys.LATENT_SD}")
    densities = SampleDensities(
        mean, sd, np.where(obs[keys.TOP_UP], -1, sample), len(regions.counts)
    )
    scorer = partial(densities.ratio, log_density=densities.log_density(regions.centres))
    return [densities.scores(design, mean) for design in contrasts], scorer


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
    obs, umap = read_parts(cells, "obs", f"obsm/{keys.UMAP}")
    sheet = with_panels(sheet, measured_in(obs))
    regions, contrasts = Neighbourhoods.load(neighbourhoods), designs(sheet, comparison)
    scores, scorer = _score(cells, sheet, regions, contrasts, settings.score)
    clusters, found = da_clusters(contrasts, regions, scorer, settings, seed)

    score_columns = {
        design.name: hdf5_name(f"da_score_{name}{f'_{design.name}' if contrasts[1:] else ''}")
        for design in contrasts
    }
    cluster_column = hdf5_name(f"{DA_CLUSTER}_{name}")
    names = found[DA_CLUSTER].unique()
    of_cell = pd.Categorical.from_codes(clusters.of_region[regions.of_cell[:, 0]], names)
    per_cell = pd.DataFrame(dict(zip(score_columns.values(), scores, strict=True)), obs.index)
    per_cell = per_cell.astype(np.float32).assign(**{cluster_column: of_cell})
    per_cell.to_parquet(columns)

    about = top_markers(measured_values(cells), np.asarray(of_cell))
    about["main_cluster"] = pd.crosstab(of_cell, obs[keys.CLUSTER].to_numpy()).idxmax(axis=1)
    whole = overall_design(sheet, comparison) or contrasts[0]
    agreement = panel_agreement(whole, sheet[keys.PANEL], clusters.counts)
    if agreement:
        about["icc_panels"] = pd.Series(agreement[0], names)
    found = found.join(about, DA_CLUSTER).sort_values(["contrast", "enriched_in", "rank"])
    write_table(found, table)
    per_sample = pd.DataFrame(clusters.counts.astype(int), sheet[keys.SAMPLE], names)
    write_table(per_sample.reset_index(names=keys.SAMPLE), counts)

    plotted = per_cell.assign(umap_1=umap[:, 0], umap_2=umap[:, 1])
    plotted = plotted.sample(min(len(plotted), PLOTTED_CELLS), random_state=seed)
    unit = "log2 ratio" if settings.score == "neighbours" else "log ratio"
    with Section(section, f"Abundance scores: {name}") as report:
        report.figure(
            "scores_umap",
            figures.scores_on_umap(plotted, score_columns, cluster_column, unit),
            plotted,
            "Label-free abundance scores, and the DA clusters built on them. Red cells are more "
            "common in the group named first. A score describes; it is not a test.",
        )
        report.table(
            "top_da_clusters",
            found[found["rank"] <= 3],
            "The three DA clusters most enriched in each group. They were chosen by the condition, "
            "so their effects are optimistic; p and FDR allow for that choice.",
        )
        if agreement:
            report.note(
                f"Panels agree on DA cluster frequencies with an ICC of {agreement[1]:.3f}."
            )
        report.method(
            f"For '{name}', each cell's abundance score was {METHODS[settings.score]}. DA clusters "
            f"were found by {'k-means' if settings.clusters == 'kmeans' else 'Leiden'} on the "
            "latent joined with the scores, and tested by repeating the whole procedure on "
            f"{settings.permutations} shuffles of the condition."
        )
