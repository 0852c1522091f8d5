"""The figure of label-free abundance scores."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from cytovi_workflow.analyses.differential.abundance import AbundanceScores
from cytovi_workflow.report.contents import Scale
from cytovi_workflow.report.sections.comparison_figures import scores_on_umap

PLOTTED_CELLS = 30_000


def score_scales(scored: AbundanceScores) -> dict[str, Scale]:
    """What each column of scores measures, and which end of it means what."""
    return {
        column: Scale(
            title=f"Abundance score ({scored.unit}), {contrast}",
            low=f"more in {low}",
            high=f"more in {high}",
        )
        for column, contrast, (low, high) in zip(
            scored.cells.columns[:-1], scored.contrasts, scored.ends, strict=True
        )
    }


def abundance_scores(
    scored: AbundanceScores, umap: np.ndarray, seed: int
) -> tuple[Figure, pd.DataFrame]:
    *scores, clusters = scored.cells.columns
    plotted = scored.cells.assign(umap_1=umap[:, 0], umap_2=umap[:, 1])
    plotted = plotted.sample(min(len(plotted), PLOTTED_CELLS), random_state=seed)
    titled = dict(zip(scored.contrasts, scores, strict=True))
    return scores_on_umap(plotted, titled, clusters, score_scales(scored)), plotted
