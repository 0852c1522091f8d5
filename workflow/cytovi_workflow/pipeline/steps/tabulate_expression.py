"""Each marker's mean and median per sample and population, under the present names."""

from pathlib import Path

from cytovi_workflow.populations.catalogue import read_catalogue
from cytovi_workflow.populations.tables import PopulationTables
from cytovi_workflow.populations.tally import Tally
from cytovi_workflow.sheets.tables import write_table


def run(tallies: list[Path], cell_types: Path, events: dict[str, Path], expression: Path) -> None:
    tables = PopulationTables(Tally.load(tallies), read_catalogue(cell_types), list(events))
    write_table(tables.expression(events), expression)
