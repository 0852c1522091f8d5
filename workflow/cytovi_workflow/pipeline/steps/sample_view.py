"""The samples as points, and what explains their variance."""

from pathlib import Path

from cytovi_workflow.analyses.differential.design import measured_in, with_panels
from cytovi_workflow.formats.h5ad_parts import read_parts
from cytovi_workflow.populations.summary import Summary
from cytovi_workflow.report.section import Section
from cytovi_workflow.report.sections.sample_view import show_samples
from cytovi_workflow.sheets.levels import Sheet


def run(
    sheet: Sheet,
    columns: list[str],
    levels: list[str],
    summaries: list[Path],
    cells: Path,
    section: Path,
) -> None:
    sheet = with_panels(sheet, measured_in(*read_parts(cells, "obs")))
    loaded = dict(zip(levels, map(Summary.load, summaries), strict=True))
    with Section(section, "Samples") as report:
        show_samples(report, sheet, loaded, columns)
