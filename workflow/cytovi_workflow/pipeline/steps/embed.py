"""Give the subsample its latent, layers, clusters, UMAP and predicted labels."""

from pathlib import Path

from anndata import read_h5ad

from cytovi_workflow.config.model import Outputs
from cytovi_workflow.config.populations import Clustering
from cytovi_workflow.core import keys
from cytovi_workflow.model.cohort_model import CohortModel
from cytovi_workflow.populations.label_transfer import labeller_for
from cytovi_workflow.populations.landmarks import cluster_cells


def run(
    subsample: Path, model: Path, cells: Path, clustering: Clustering, outputs: Outputs, seed: int
) -> None:
    cohort, fitted = read_h5ad(subsample), CohortModel.load(model)
    cohort.obsm[keys.LATENT], cohort.obsm[keys.LATENT_SD] = fitted.posterior(cohort)
    cohort.layers.update(fitted.layers(cohort, outputs, seed))
    cohort.var = cohort.var.join(fitted.reliability())
    cluster_cells(cohort, clustering, seed)
    if labeller := labeller_for(cohort, seed):
        cohort.obs = cohort.obs.assign(**labeller.columns(cohort.obsm[keys.LATENT]))
    fitted.inputs.annotate(cohort)
    cohort.write_h5ad(cells)
