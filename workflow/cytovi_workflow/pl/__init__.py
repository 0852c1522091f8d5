"""Plots: the figures of the report, drawn from an AnnData or from a result."""

from cytovi_workflow.pl._analyses import (
    abundance_scores,
    diffusion_map,
    drivers,
    fold_changes,
    genes,
    genes_and_proteins,
    ranked_genes,
    share_and_ratio,
    shares,
    tree,
    trend_heatmap,
    trends,
)
from cytovi_workflow.pl._comparisons import donors, samples, volcano
from cytovi_workflow.pl._correction import (
    before_and_after,
    biaxial,
    histograms,
    panels,
    sample_distances,
    training,
)
from cytovi_workflow.pl._input import cleaning, transforms

__all__ = [
    "abundance_scores",
    "before_and_after",
    "biaxial",
    "cleaning",
    "diffusion_map",
    "donors",
    "drivers",
    "fold_changes",
    "genes",
    "genes_and_proteins",
    "histograms",
    "panels",
    "ranked_genes",
    "sample_distances",
    "samples",
    "share_and_ratio",
    "shares",
    "training",
    "transforms",
    "tree",
    "trend_heatmap",
    "trends",
    "volcano",
]
