from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from cytovi_workflow.analyses.clinical.cohort import ClinicalResult
from cytovi_workflow.analyses.differential.abundance import AbundanceScores
from cytovi_workflow.analyses.trajectory.lineage import Lineage
from cytovi_workflow.core import keys
from cytovi_workflow.core.errors import WorkflowError, some
from cytovi_workflow.core.sampling import uniform_rows
from cytovi_workflow.pl._drawing import shown, sketch
from cytovi_workflow.pp._cohort import require
from cytovi_workflow.report.sections import abundance, expression, rna
from cytovi_workflow.report.sections import clinical as clinical_section
from cytovi_workflow.report.sections import trajectory as trajectory_section
from cytovi_workflow.tl._rna import CORRELATIONS, RANKED


def _of_clinical(result: ClinicalResult, name: str) -> Any:
    with sketch() as section:
        section.note("A ratio needs `ratio` in cw.tl.clinical, and a tree needs `outcome`.")
        clinical_section.describe_readouts(section, result.readouts, result.settings)
        if outcome := result.settings.outcome:
            clinical_section.describe_trees(section, result.trees, result.classifier, outcome)
        return section.axes(name)


def shares(result: ClinicalResult) -> Any:
    """Each sample's share of a population, from :func:`~cytovi_workflow.tl.clinical`."""
    return _of_clinical(result, "shares")


def share_and_ratio(result: ClinicalResult) -> Any:
    """Each sample's share against its marker ratio, from :func:`~cytovi_workflow.tl.clinical`."""
    return _of_clinical(result, "share_and_ratio")


def tree(result: ClinicalResult) -> Any:
    """The decision tree that tells the outcome, from :func:`~cytovi_workflow.tl.clinical`."""
    return _of_clinical(result, "tree")


def _of_lineage(lineage: Lineage, name: str) -> Any:
    with sketch() as section:
        trajectory_section.describe(section, lineage, lineage.groups, lineage.settings)
        return section.axes(name)


def diffusion_map(lineage: Lineage) -> Any:
    """The cells by pseudotime and fate, from :func:`~cytovi_workflow.tl.trajectory`."""
    return _of_lineage(lineage, "diffusion_map")


def drivers(lineage: Lineage) -> Any:
    """The markers that best follow each fate, from :func:`~cytovi_workflow.tl.trajectory`."""
    return _of_lineage(lineage, "drivers")


def trends(lineage: Lineage) -> Any:
    """The top drivers along pseudotime, from :func:`~cytovi_workflow.tl.trajectory`."""
    return _of_lineage(lineage, "trends")


def trend_heatmap(lineage: Lineage) -> Any:
    """The markers in the order of their peaks, from :func:`~cytovi_workflow.tl.trajectory`."""
    return _of_lineage(lineage, "trend_heatmap")


def fold_changes(table: pd.DataFrame) -> Any:
    """Contrasts by markers, from the table of :func:`~cytovi_workflow.tl.expression`."""
    with sketch():
        return shown(expression.fold_changes(table))


def genes(imputed: AnnData, names: Sequence[str]) -> Any:
    """The named genes in up to 30,000 cells, from :func:`~cytovi_workflow.tl.impute_rna`."""
    require(imputed, keys.UMAP, "imputed", made_by="cw.tl.populations, then cw.tl.impute_rna,")
    names = [names] if isinstance(names, str) else list(names)
    if lacking := [name for name in names if name not in imputed.var_names]:
        raise WorkflowError(f"{some(lacking)} is not among the imputed genes.")
    rows = np.flatnonzero(imputed.obs["imputed"])
    cells = imputed[
        rows[uniform_rows(len(rows), abundance.PLOTTED_CELLS, np.random.default_rng(0))], names
    ]
    with sketch() as section:
        rna.gene_maps(section, cells.obsm[keys.UMAP], cells.to_df())
        return section.axes()


def ranked_genes(imputed: AnnData) -> Any:
    """Each cluster's genes against the rest, from :func:`~cytovi_workflow.tl.impute_rna`."""
    require(imputed, RANKED, made_by="cw.tl.populations, then cw.tl.impute_rna,")
    with sketch() as section:
        rna.ma_plots(section, imputed.uns[RANKED])
        return section.axes()


def genes_and_proteins(imputed: AnnData) -> Any:
    """How closely each gene follows its protein, from :func:`~cytovi_workflow.tl.impute_rna`."""
    require(imputed, CORRELATIONS, made_by="cw.tl.impute_rna")
    with sketch() as section:
        rna.correlation_plot(section, imputed.uns[CORRELATIONS])
        return section.axes()


def abundance_scores(adata: AnnData, scored: AbundanceScores) -> Any:
    """The result of :func:`~cytovi_workflow.tl.abundance_scores` on the UMAP of its cells."""
    require(adata, keys.UMAP, made_by="cw.tl.populations")
    if adata.n_obs != len(scored.cells):
        raise WorkflowError("Pass the AnnData whose cells were scored, with all of them.")
    with sketch():
        return shown(abundance.abundance_scores(scored, adata.obsm[keys.UMAP], 0)[0])
