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
from cytovi_workflow.pl._checks import benchmark, rna_check
from cytovi_workflow.pl._comparisons import donors, samples, volcano
from cytovi_workflow.pl._correction import (
    before_and_after,
    biaxial,
    histograms,
    panels,
    sample_distances,
    training,
)
from cytovi_workflow.pl._input import (
    barcodes,
    beads,
    cleaning,
    compensation_errors,
    mass_spillover,
    spectra,
    transforms,
)
from cytovi_workflow.pl._populations import drift, gates, heatmap, on_reference, umap

__all__ = [
    "abundance_scores",
    "barcodes",
    "beads",
    "before_and_after",
    "benchmark",
    "biaxial",
    "cleaning",
    "compensation_errors",
    "diffusion_map",
    "donors",
    "drift",
    "drivers",
    "fold_changes",
    "gates",
    "genes",
    "genes_and_proteins",
    "heatmap",
    "histograms",
    "mass_spillover",
    "on_reference",
    "panels",
    "ranked_genes",
    "rna_check",
    "sample_distances",
    "samples",
    "share_and_ratio",
    "shares",
    "spectra",
    "training",
    "transforms",
    "tree",
    "trend_heatmap",
    "trends",
    "umap",
    "volcano",
]
