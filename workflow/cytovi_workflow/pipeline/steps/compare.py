"""One comparison's tests of abundance and state, at every level of population."""

import logging
from pathlib import Path

from cytovi_workflow.analyses.differential.design import measured_in, with_panels
from cytovi_workflow.analyses.differential.results import compare, of_level
from cytovi_workflow.config.differential import Comparison
from cytovi_workflow.formats.h5ad_parts import read_parts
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
    levels: list[str],
    summaries: list[Path],
    abundance: list[Path],
    state: list[Path],
    section: Path,
) -> None:
    """`summaries`, `abundance` and `state` hold a path for each of the `levels`."""
    loaded = dict(zip(levels, map(Summary.load, summaries), strict=True))
    sheet = with_panels(sheet, measured_in(*read_parts(cells, "obs")))
    result = compare(sheet, comparison, loaded)
    log.info("%s: %r", name, result)
    for level, abundance_path, state_path in zip(loaded, abundance, state, strict=True):
        write_table(of_level(result.abundance, level), abundance_path)
        write_table(of_level(result.state, level), state_path)
    with Section(section, f"Comparison: {name}") as report:
        show_comparison(report, name, result)
