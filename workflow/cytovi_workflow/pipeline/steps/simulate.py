"""Write the simulated files that the sample sheet names."""

from pathlib import Path

from cytovi_workflow.config.analyses import Simulation
from cytovi_workflow.simulate.cohort import Cohort
from cytovi_workflow.simulate.design import Specimen
from cytovi_workflow.simulate.files import write_specimen


def run(
    files: list[Path],
    labels: list[Path],
    truth: list[Path],
    specimens: list[Specimen],
    settings: Simulation,
) -> None:
    cohort = Cohort(settings, specimens)
    label_files, truth_files = iter(labels), iter(truth)
    for specimen, file in zip(specimens, files, strict=True):
        label_file = next(label_files) if specimen.labelled else None
        write_specimen(cohort, specimen, file, label_file, next(truth_files, None))
