"""Tell the report that there are no batches to compare."""

from pathlib import Path

from cytovi_workflow.report.section import Section


def run(section: Path) -> None:
    with Section(section, "Did correction help?") as report:
        report.finding("correction", "There is one batch, so no batch correction was benchmarked.")
