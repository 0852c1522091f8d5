"""One comparison's label-free abundance scores and DA clusters."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from anndata import AnnData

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
from cytovi_workflow.analyses.differential.wording import ends
from cytovi_workflow.config.differential import Abundance, Comparison
from cytovi_workflow.core import keys
from cytovi_workflow.core.hdf5_names import hdf5_name
from cytovi_workflow.populations.profiles import top_markers
from cytovi_workflow.sheets.levels import Sheet


@dataclass(repr=False)
class AbundanceScores:
    """Where in the latent space a comparison's groups differ."""

    cells: pd.DataFrame
    """Each cell's score per contrast, and in the last column its DA cluster."""
    clusters: pd.DataFrame
    """The DA clusters, with their markers and tests."""
    counts: pd.DataFrame
    """Each sample's events in each DA cluster."""
    contrasts: list[str]
    ends: list[list[str]]
    """Per contrast, where a negative and a positive score are higher."""
    unit: str
    agreement: float | None


def _score(
    cells: AnnData, sheet: Sheet, regions: Neighbourhoods, contrasts: list[Design], method: str
) -> tuple[list[np.ndarray], Scorer]:
    """Each contrast's scores of the cells, and a way to score the neighbourhoods."""
    sample = pd.Index(sheet[keys.SAMPLE]).get_indexer(cells.obs[keys.SAMPLE])
    if method == "neighbours":
        scores = [cell_scores(design, regions, sample) for design in contrasts]
        return scores, region_scorer(regions.counts)
    mean, sd = cells.obsm[keys.LATENT], cells.obsm[keys.LATENT_SD]
    densities = SampleDensities(
        mean, sd, np.where(cells.obs[keys.TOP_UP], -1, sample), len(regions.counts)
    )
    scorer = partial(densities.ratio, log_density=densities.log_density(regions.centres))
    return [densities.scores(design, mean) for design in contrasts], scorer


def score_abundance(
    name: str,
    cells: AnnData,
    values: pd.DataFrame,
    sheet: Sheet,
    regions: Neighbourhoods,
    comparison: Comparison,
    settings: Abundance,
    seed: int,
) -> AbundanceScores:
    """`values` are the cells' corrected markers, NaN where not measured."""
    obs, sheet = cells.obs, with_panels(sheet, measured_in(cells.obs))
    contrasts = designs(sheet, comparison)
    scores, scorer = _score(cells, sheet, regions, contrasts, settings.score)
    clusters, found = da_clusters(contrasts, regions, scorer, settings, seed)

    columns = [f"da_score_{name}{f'_{one.name}' if contrasts[1:] else ''}" for one in contrasts]
    names = found[DA_CLUSTER].unique()
    of_cell = pd.Categorical.from_codes(clusters.of_region[regions.of_cell[:, 0]], names)
    per_cell = pd.DataFrame(dict(zip(columns, scores, strict=True)), obs.index).astype(np.float32)
    per_cell[f"{DA_CLUSTER}_{name}"] = of_cell

    about = top_markers(values, np.asarray(of_cell))
    if keys.CLUSTER in obs:
        about["main_cluster"] = pd.crosstab(of_cell, obs[keys.CLUSTER].to_numpy()).idxmax(axis=1)
    whole = overall_design(sheet, comparison) or contrasts[0]
    agreement = panel_agreement(whole, sheet[keys.PANEL], clusters.counts)
    if agreement:
        about["icc_panels"] = pd.Series(agreement[0], names)
    per_sample = pd.DataFrame(clusters.counts.astype(int), sheet[keys.SAMPLE], names)
    return AbundanceScores(
        per_cell.rename(columns=hdf5_name),
        found.join(about, DA_CLUSTER).sort_values(["contrast", "enriched_in", "rank"]),
        per_sample.reset_index(names=keys.SAMPLE),
        [one.name for one in contrasts],
        [ends(one) for one in contrasts],
        "log2 ratio" if settings.score == "neighbours" else "log ratio",
        agreement[1] if agreement else None,
    )
