"""The report's section on lineages, cell types and clusters, and the gates behind them."""

import shutil
from pathlib import Path

from cytovi_workflow.config.populations import Clustering
from cytovi_workflow.populations.catalogue import read_catalogue
from cytovi_workflow.populations.definitions import BUILT_IN, built_in_for
from cytovi_workflow.populations.finding import Populations
from cytovi_workflow.report.cells import PlottedCells
from cytovi_workflow.report.section import Section
from cytovi_workflow.report.sections.gates import describe_gates
from cytovi_workflow.report.sections.populations import describe_populations


def run(
    cells: Path,
    cell_types: Path,
    section: Path,
    clustering: Clustering,
    seed: int,
    populations: Path | None = None,
    built_in: Path | None = None,
) -> None:
    """Cells that were mapped onto a reference have no `populations` of their own."""
    catalogue = read_catalogue(cell_types)
    shuffled = PlottedCells.read(cells).draw(None, seed).named(catalogue)
    with Section(section, "Cell types and clusters") as report:
        describe_populations(report, shuffled, catalogue, clustering if populations else None)
        if populations and built_in:
            typing = Populations.model_validate_json(populations.read_bytes()).typing
            describe_gates(report, shuffled, typing)
            shutil.copyfile(BUILT_IN[built_in_for(shuffled.markers)], built_in)
