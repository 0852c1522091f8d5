"""The report's sections that no comparison changes."""

from pathlib import Path

from cytovi_workflow.formats.store import read_header
from cytovi_workflow.report.cells import PlottedCells
from cytovi_workflow.report.section import Section
from cytovi_workflow.report.sections.cohort import describe_cohort
from cytovi_workflow.report.sections.correction import describe_correction, describe_outliers
from cytovi_workflow.report.sections.model import describe_expression, describe_training


def run(
    cells: Path,
    model: Path,
    events: list[Path],
    cohort: Path,
    correction: Path,
    biaxial: list[tuple[str, str]] | None,
    simulated: int,
    donors: list[str],
    seed: int,
    training: Path | None = None,
) -> None:
    """There is no `training` section where the model was adapted from a reference."""
    shuffled = PlottedCells.read(cells).draw(None, seed)
    with Section(cohort, "Samples and markers") as section:
        counts = [read_header(path).n_events for path in events]
        describe_cohort(section, shuffled, counts, simulated, donors)
    if training:
        with Section(training, "Model") as section:
            describe_training(section, model, *shuffled.latent.shape)
    shuffled = shuffled.uniform()
    with Section(correction, "Before and after correction") as section:
        if training:
            describe_expression(section, model)
        describe_correction(section, shuffled, biaxial, seed)
        describe_outliers(section, shuffled)
