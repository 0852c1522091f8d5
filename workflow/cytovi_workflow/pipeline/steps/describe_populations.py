"""The report's section on lineages, cell types and clusters, and the gates behind them."""

from pathlib import Path

from cytovi_workflow.config.populations import Clustering
from cytovi_workflow.populations.catalogue import read_catalogue
from cytovi_workflow.report.cells import PlottedCells
from cytovi_workflow.report.section import Section
from cytovi_workflow.report.sections.populations import describe_populations


def run(
    cells: Path,
    cell_types: Path,
    section: Path,
    clustering: Clustering,
    seed: int,
    gates: Path | None = None,
) -> None:
    """Cells that were mapped onto a reference have no `gates` or clustering of their own."""
    catalogue = read_catalogue(cell_types)
    shuffled = PlottedCells.read(cells).draw(None, seed).named(catalogue)
    with Section(section, "Cell types and clusters") as report:
        describe_populations(report, shuffled, catalogue, clustering if gates else None)
        if gates:
            report.include(gates)
