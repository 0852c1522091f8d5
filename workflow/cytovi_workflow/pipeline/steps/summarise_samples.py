"""Counts and sums per sample and population, under the present names."""

from pathlib import Path

from cytovi_workflow.populations.catalogue import read_catalogue
from cytovi_workflow.populations.tables import PopulationTables
from cytovi_workflow.populations.tally import Tally
from cytovi_workflow.sheets.tables import write_table


def run(
    tallies: list[Path], cell_types: Path, samples: list[str], summaries: list[Path], counts: Path
) -> None:
    """`summaries` has a path per level, from the coarsest, and then one for any labels."""
    tables = PopulationTables(Tally.load(tallies), read_catalogue(cell_types), samples)
    for summary, path in zip(
        [*tables.summaries.values(), tables.labels()], summaries, strict=False
    ):
        summary.save(path)
    write_table(tables.counts(), counts)
