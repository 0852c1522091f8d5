"""Pseudotime, fates, drivers and trends."""

from pathlib import Path

import h5py
from anndata import AnnData
from anndata.io import read_elem

from cytovi_workflow import keys
from cytovi_workflow.config.analyses import Trajectory
from cytovi_workflow.populations import read_populations
from cytovi_workflow.report.section import Section
from cytovi_workflow.tables import write_table
from cytovi_workflow.trajectory.figures import describe
from cytovi_workflow.trajectory.lineage import trace_lineage


def run(
    cells: Path,
    columns: Path,
    table: Path,
    drivers: Path,
    trends: Path,
    section: Path,
    settings: Trajectory,
    seed: int,
    cell_types: Path | None = None,
) -> None:
    groups = read_populations(cells, settings.column, cell_types)
    with h5py.File(cells) as file:
        cohort = AnnData(
            **{name: read_elem(file[name]) for name in ("X", "obs", "var")},
            layers={keys.CORRECTED: read_elem(file["layers"][keys.CORRECTED])},
        )
    lineage = trace_lineage(cohort, groups, settings, seed)
    lineage.cells.to_parquet(columns)
    write_table(cohort.obs[[keys.SAMPLE, keys.EVENT]].join(lineage.cells), table)
    write_table(lineage.drivers, drivers)
    write_table(lineage.trends, trends)
    with Section(section, "Trajectory") as page:
        describe(page, lineage, groups, settings)
