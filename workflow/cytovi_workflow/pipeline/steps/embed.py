"""Give the subsample its latent, layers, predicted labels, populations and UMAP."""

from pathlib import Path

from anndata import read_h5ad

from cytovi_workflow.config.model import Outputs
from cytovi_workflow.config.populations import Clustering, Naming
from cytovi_workflow.core import keys
from cytovi_workflow.model.cohort_model import CohortModel
from cytovi_workflow.populations.catalogue import write_catalogue
from cytovi_workflow.populations.finding import find_populations
from cytovi_workflow.populations.landmarks import lay_out


def run(
    subsample: Path,
    model: Path,
    definitions: list[Path],
    cells: Path,
    found: Path,
    populations: Path,
    naming: Naming,
    clustering: Clustering,
    outputs: Outputs,
    seed: int,
) -> None:
    """`definitions` is the file that `naming` names, if any."""
    cohort, fitted = read_h5ad(subsample), CohortModel.load(model)
    cohort.obsm[keys.LATENT], cohort.obsm[keys.LATENT_SD] = fitted.posterior(cohort)
    cohort.layers.update(fitted.layers(cohort, outputs, seed))
    cohort.var = cohort.var.join(fitted.reliability())
    assigner, catalogue = find_populations(cohort, naming, clustering, seed)
    lay_out(cohort, seed)
    fitted.inputs.annotate(cohort)
    cohort.write_h5ad(cells)
    write_catalogue(catalogue, found)
    populations.write_text(assigner.model_dump_json(), "utf-8")
