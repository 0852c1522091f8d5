"""Write the reference that other analyses can map onto."""

from pathlib import Path

from cytovi_workflow.core.keys import CORRECTED
from cytovi_workflow.formats.h5ad_parts import read_with_layers
from cytovi_workflow.model.cohort_model import CohortModel
from cytovi_workflow.populations.catalogue import read_catalogue
from cytovi_workflow.reference.building import write_reference


def run(cells: Path, model: Path, cell_types: Path, reference: Path, seed: int) -> None:
    cohort = read_with_layers(cells, CORRECTED)
    write_reference(reference, cohort, CohortModel.load(model), read_catalogue(cell_types), seed)
