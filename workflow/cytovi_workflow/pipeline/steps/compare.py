"""One comparison's tests of abundance and state, at every level of population."""

import logging
from pathlib import Path

from cytovi_workflow.analyses.differential.design import measured_in, with_panels
from cytovi_workflow.analyses.differential.results import compare, of_level
from cytovi_workflow.config.differential import Comparison
from cytovi_workflow.core import keys
from cytovi_workflow.formats.h5ad_parts import read_parts
from cytovi_workflow.populations.annotation import read_cell_types
from cytovi_workflow.populations.summary import Summary
from cytovi_workflow.report.section import Section
from cytovi_workflow.report.sections.comparison import show_comparison
from cytovi_workflow.sheets.levels import Sheet
from cytovi_workflow.sheets.tables import write_table

log = logging.getLogger(__name__)


def run(
    name: str,
    comparison: Comparison,
    sheet: Sheet,
    cells: Path,
    clusters: Path,
    abundance: list[Path],
    state: list[Path],
    section: Path,
    cell_types: Path | None = None,
    labels: Path | None = None,
) -> None:
    """`abundance` and `state` hold a path for clusters, then for cell types and labels if given."""
    loaded = {keys.CLUSTER: Summary.load(clusters)}
    if cell_types:
        loaded[keys.CELL_TYPE] = loaded[keys.CLUSTER].merged(read_cell_types(cell_types))
    if labels:
        loaded[keys.LABEL] = Summary.load(labels)
    sheet = with_panels(sheet, measured_in(*read_parts(cells, "obs")))
    result = compare(sheet, comparison, loaded)
    log.info("%s: %r", name, result)
    for level, abundance_path, state_path in zip(loaded, abundance, state, strict=True):
        write_table(of_level(result.abundance, level), abundance_path)
        write_table(of_level(result.state, level), state_path)
    with Section(section, f"Comparison: {name}") as report:
        show_comparison(report, name, result)
