"""The gates behind the cell types: the part of the populations' section that no name changes."""

import shutil
from pathlib import Path

from cytovi_workflow.populations.definitions import BUILT_IN, built_in_for
from cytovi_workflow.populations.finding import Populations
from cytovi_workflow.report.cells import PlottedCells
from cytovi_workflow.report.section import Section
from cytovi_workflow.report.sections.gates import GATED_CELLS, describe_gates


def run(cells: Path, populations: Path, section: Path, built_in: Path, seed: int) -> None:
    shuffled = PlottedCells.read(cells).draw(GATED_CELLS, seed)
    typing = Populations.model_validate_json(populations.read_bytes()).typing
    with Section(section, "Gates") as report:
        describe_gates(report, shuffled, typing)
    shutil.copyfile(BUILT_IN[built_in_for(shuffled.markers)], built_in)
