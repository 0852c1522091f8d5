from pathlib import Path
from typing import Any

from anndata import AnnData

from cytovi_workflow.config.analyses import Simulation
from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.pp._cohort import config_of
from cytovi_workflow.simulate import memory
from cytovi_workflow.simulate.cohort import Cohort
from cytovi_workflow.simulate.design import Specimen, crossed_design, truth_path, write_sheet
from cytovi_workflow.simulate.files import write_specimen


def _checked(counts: list[int], settings: dict[str, Any]) -> tuple[list[Specimen], Simulation]:
    if min(counts) < 1:
        raise WorkflowError("There must be at least one donor, one batch and one panel.")
    return crossed_design(*counts), config_of(simulate=settings).simulate or Simulation()


def simulate_cells(donors: int = 12, batches: int = 3, panels: int = 2, **settings: Any) -> AnnData:
    """Simulate clean, transformed cells whose truth is known.

    Parameters
    ----------
    donors, batches, panels
        Every donor is stained with every panel. Half of them are cases, spread over the batches.
    **settings
        The config's keys under `simulate`, such as `events=1000`.

    Returns
    -------
    AnnData
        `obs["population"]` is each cell's true type, and `layers["truth"]` has all its markers
        without batch effects.
    """
    design, chosen = _checked([donors, batches, panels], settings)
    return memory.simulate_cells(design, **chosen.model_dump())


def simulate_files(
    folder: str | Path, donors: int = 12, batches: int = 3, panels: int = 2, **settings: Any
) -> Path:
    """Simulate a cohort's raw FCS files, with their sample sheet.

    Parameters
    ----------
    folder
        Where to write them. It must be new or empty.
    donors, batches, panels, **settings
        As for :func:`simulate_cells`.

    Returns
    -------
    Path
        The sample sheet, for :func:`read_cohort` or the workflow.
    """
    design, chosen = _checked([donors, batches, panels], settings)
    design, folder = [own.model_copy(update={"labelled": False}) for own in design], Path(folder)
    if any(folder.glob("*")):
        raise WorkflowError(f"{folder} is not empty, and simulated files must replace nothing.")
    (folder / "fcs").mkdir(parents=True)
    cohort = Cohort(chosen, design)
    for specimen in design:
        file = folder / f"fcs/{specimen.sample}.fcs"
        write_specimen(cohort, specimen, file, None, truth_path(file) if chosen.truth else None)
    write_sheet(folder / "samples.tsv", design, "fcs")
    return folder / "samples.tsv"
