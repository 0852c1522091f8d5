"""Write the reference that other analyses can map onto."""

from pathlib import Path

from anndata import read_h5ad

from cytovi_workflow.differential.annotation import read_cell_types
from cytovi_workflow.model.cohort_model import CohortModel
from cytovi_workflow.reference.building import write_reference


def run(
    cells: Path, model: Path, reference: Path, seed: int, cell_types: Path | None = None
) -> None:
    names = read_cell_types(cell_types) if cell_types else {}
    write_reference(reference, read_h5ad(cells), CohortModel.load(model), names, seed)
