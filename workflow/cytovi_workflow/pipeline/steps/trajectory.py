"""Pseudotime, fates, drivers and trends."""

from pathlib import Path

from cytovi_workflow.analyses.trajectory.lineage import trace_lineage
from cytovi_workflow.config.analyses import Trajectory
from cytovi_workflow.core import keys
from cytovi_workflow.formats.h5ad_parts import read_with_layers
from cytovi_workflow.populations.catalogue import read_catalogue
from cytovi_workflow.populations.reading import read_populations, with_checked_clusters
from cytovi_workflow.report.section import Section
from cytovi_workflow.report.sections.trajectory import describe
from cytovi_workflow.sheets.tables import write_table


def run(
    cells: Path,
    cell_types: Path,
    columns: Path,
    table: Path,
    drivers: Path,
    trends: Path,
    section: Path,
    settings: Trajectory,
    seed: int,
) -> None:
    catalogue = read_catalogue(cell_types)
    settings = with_checked_clusters(
        settings, "trajectory", ["start", "ends", "exclude"], catalogue, cells.parent
    )
    groups = read_populations(cells, settings.column, catalogue)
    cohort = read_with_layers(cells, keys.CORRECTED)
    lineage = trace_lineage(cohort, groups, settings, seed)
    lineage.cells.to_parquet(columns)
    write_table(cohort.obs[[keys.SAMPLE, keys.EVENT]].join(lineage.cells), table)
    write_table(lineage.drivers, drivers)
    write_table(lineage.trends, trends)
    with Section(section, "Trajectory") as page:
        describe(page, lineage, groups, settings)
