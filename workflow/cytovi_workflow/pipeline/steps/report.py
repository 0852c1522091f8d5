"""Gather every section, the cells and the populations into one HTML file."""

from pathlib import Path

import pandas as pd

from cytovi_workflow.core import keys
from cytovi_workflow.populations.catalogue import read_catalogue
from cytovi_workflow.report.cards import cards_data
from cytovi_workflow.report.cells import PlottedCells
from cytovi_workflow.report.explorer import explorer_data
from cytovi_workflow.report.page import EXPLORER_BUDGET, render
from cytovi_workflow.report.summary import read_sections
from cytovi_workflow.sheets.reading import tidy


def _read(tsv: Path, names: list[str], others: list[str]) -> pd.DataFrame:
    return pd.read_csv(tsv, sep="\t", usecols=names + others, converters=dict.fromkeys(names, tidy))


def run(
    sections: list[Path],
    cohort: Path,
    cell_types: Path,
    counts: Path,
    templates: list[Path],
    page: Path,
    title: str,
    cells: int,
    compared: list[str],
    seed: int,
) -> None:
    """The first template is the page, which includes the others."""
    contents, plotted = read_sections(sections), PlottedCells.read(cohort)
    # With one batch and one panel, no map of the uncorrected values is drawn.
    maps = [
        _read(folder / "umaps.tsv", [keys.SAMPLE], [keys.EVENT, "before_1", "before_2"])
        for folder in sections
        if folder.name == "correction" and (folder / "umaps.tsv").exists()
    ]
    scales = {name: scale for one in contents.values() for name, scale in one.scales.items()}
    explorer = explorer_data(plotted, cells, EXPLORER_BUDGET, seed, next(iter(maps), None), scales)
    events = _read(counts, [keys.SAMPLE, "population"], ["level", "count"])
    cards = cards_data(read_catalogue(cell_types), events, plotted.obs, compared)
    page.write_text(render(templates[0], title, contents, explorer, cards), "utf-8")
