"""Gather every section, and the interactive UMAP, into one HTML file."""

from pathlib import Path

from cytovi_workflow.report.cells import PlottedCells
from cytovi_workflow.report.explorer import explorer_data
from cytovi_workflow.report.page import EXPLORER_BUDGET, render


def run(
    sections: list[Path],
    cohort: Path,
    templates: list[Path],
    page: Path,
    title: str,
    cells: int,
    seed: int,
) -> None:
    """The first template is the page, which includes the others."""
    explorer = explorer_data(PlottedCells.read(cohort), cells, EXPLORER_BUDGET, seed)
    # `page` is staged elsewhere, but will lie beside the cohort file.
    page.write_text(render(templates[0], title, sections, cohort.parent, explorer), "utf-8")
