"""One comparison's tests of abundance and state, per cluster, cell type and label."""

import logging
from functools import partial
from pathlib import Path

from cytovi_workflow.analyses.differential.design import Sheet, designs, find_column, overall_design
from cytovi_workflow.analyses.differential.sample_tests import (
    abundance_table,
    all_contrasts,
    state_table,
)
from cytovi_workflow.config.differential import Comparison
from cytovi_workflow.core import keys
from cytovi_workflow.populations.annotation import read_cell_types
from cytovi_workflow.populations.summary import Summary
from cytovi_workflow.report.section import Section
from cytovi_workflow.report.sections import comparison as reporting
from cytovi_workflow.report.style import colours
from cytovi_workflow.sheets.tables import write_table

log = logging.getLogger(__name__)


def run(
    name: str,
    comparison: Comparison,
    sheet: Sheet,
    clusters: Path,
    abundance: list[Path],
    state: list[Path],
    section: Path,
    cell_types: Path | None = None,
    labels: Path | None = None,
) -> None:
    """`abundance` and `state` hold a path for clusters, then for cell types and labels if given."""
    summaries = {keys.CLUSTER: Summary.load(clusters)}
    if cell_types:
        summaries[keys.CELL_TYPE] = summaries[keys.CLUSTER].merged(read_cell_types(cell_types))
    if labels:
        summaries[keys.LABEL] = Summary.load(labels)
    contrasts, overall = designs(sheet, comparison), overall_design(sheet, comparison)
    for design in contrasts:
        log.info("%s: %s", name, " ".join([reporting.direction(design), *design.notes]))
    palette = colours(filter(None, find_column(sheet, comparison.column)))
    with Section(section, f"Comparison: {name}") as report:
        reporting.describe_methods(report, name, contrasts)
        for (kind, summary), *paths in zip(summaries.items(), abundance, state, strict=True):
            tests = (
                partial(abundance_table, summary=summary),
                partial(
                    state_table,
                    summary=summary,
                    min_cells=comparison.min_cells,
                    imputed=comparison.test_imputed,
                ),
            )
            tables = [
                all_contrasts(test, contrasts, overall).rename(columns={keys.CLUSTER: kind})
                for test in tests
            ]
            for table, path in zip(tables, paths, strict=True):
                write_table(table, path)
            if len(summary.groups):
                donors = reporting.donor_frequencies(overall or contrasts[0], summary, kind)
                reporting.show_tests(
                    report, name, comparison, kind, donors, tables[0], tables[1], palette
                )
