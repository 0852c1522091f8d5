"""Per-sample read-outs, and the tree that classifies samples by them."""

from pathlib import Path

import numpy as np

from cytovi_workflow.analyses.clinical.cohort import read_out_cohort
from cytovi_workflow.analyses.clinical.outcomes import Patient
from cytovi_workflow.config.analyses import Clinical
from cytovi_workflow.core import keys
from cytovi_workflow.formats.h5ad_parts import read_parts
from cytovi_workflow.populations.catalogue import read_catalogue
from cytovi_workflow.populations.reading import read_populations, with_checked_clusters
from cytovi_workflow.report.section import Section
from cytovi_workflow.report.sections.clinical import describe_readouts, describe_trees
from cytovi_workflow.sheets.levels import listed
from cytovi_workflow.sheets.tables import write_table


def _confidence(path: Path, column: str) -> np.ndarray | None:
    is_predicted = column == keys.PREDICTED_LABEL
    return read_parts(path, f"obs/{keys.LABEL_CONFIDENCE}")[0] if is_predicted else None


def run(
    cells: Path,
    cell_types: Path,
    events: list[Path],
    sample_files: list[Path],
    readouts: Path,
    section: Path,
    patients: list[Patient],
    settings: Clinical,
    seed: int,
    classifier: Path | None = None,
    predictions: Path | None = None,
) -> None:
    catalogue = read_catalogue(cell_types)
    settings = with_checked_clusters(
        settings, "clinical", ["population", "parent"], catalogue, cells.parent
    )
    levels = list(read_populations(cells, settings.column, catalogue).cat.categories)
    named = (
        (read_populations(file, settings.column, catalogue), _confidence(file, settings.column))
        for file in sample_files
    )
    found = read_out_cohort(patients, events, named, levels, settings, seed)
    write_table(found.readouts, readouts)
    with Section(section, "Clinical read-outs") as page:
        describe_readouts(page, found.readouts, settings)
        if settings.outcome and classifier and predictions:
            write_table(found.classifier, classifier)
            write_table(found.predictions, predictions)
            for positive, side in [(False, "negative"), (True, "positive")]:
                outcomes = (str(each.outcome) for each in patients if each.positive is positive)
                page.note(f"Counted as {side}: {listed(outcomes)}.")
            describe_trees(page, found.trees, found.classifier, settings.outcome)
