"""Per-sample read-outs, and the tree that classifies samples by them."""

from pathlib import Path

import numpy as np
import pandas as pd

from cytovi_workflow.analyses.clinical.classifier import classify, features_of
from cytovi_workflow.analyses.clinical.outcomes import Patient
from cytovi_workflow.analyses.clinical.readouts import check_markers, read_measured, sample_readouts
from cytovi_workflow.config.analyses import Clinical
from cytovi_workflow.core import keys
from cytovi_workflow.formats.h5ad_parts import read_parts
from cytovi_workflow.populations.reading import read_populations
from cytovi_workflow.report.section import Section
from cytovi_workflow.report.sections.clinical import describe_readouts, describe_trees
from cytovi_workflow.sheets.levels import find_levels, listed
from cytovi_workflow.sheets.tables import write_table


def _confidence(path: Path, column: str) -> np.ndarray | None:
    is_predicted = column == keys.PREDICTED_LABEL
    return read_parts(path, f"obs/{keys.LABEL_CONFIDENCE}")[0] if is_predicted else None


def run(
    cells: Path,
    events: list[Path],
    sample_files: list[Path],
    readouts: Path,
    section: Path,
    patients: list[Patient],
    settings: Clinical,
    seed: int,
    cell_types: Path | None = None,
    classifier: Path | None = None,
    predictions: Path | None = None,
) -> None:
    check_markers(events, settings)
    levels = list(read_populations(cells, settings.column, cell_types).cat.categories)
    pooled = find_levels(settings.population, levels, settings.column)
    parent = find_levels(settings.parent, levels, settings.column)
    # The whole is the same for every population, so that their shares add up.
    populations = {" + ".join(pooled): pooled} if pooled else {x: [x] for x in parent or levels}
    table = pd.DataFrame(
        patient.model_dump(include={"sample", "donor", "outcome"}) | row
        for patient, stored, file in zip(patients, events, sample_files, strict=True)
        for row in sample_readouts(
            read_populations(file, settings.column, cell_types),
            _confidence(file, settings.column),
            read_measured(stored, settings),
            populations,
            parent,
            settings,
        )
    ).astype({"events": "Int64", "total": "Int64"})
    write_table(table, readouts)
    with Section(section, "Clinical read-outs") as page:
        describe_readouts(page, table, settings)
        if settings.outcome and classifier and predictions:
            sheet = pd.DataFrame(map(dict, patients)).set_index("sample")
            trees = {
                method: classified
                for method, rows in table.groupby("method", sort=False)
                if (classified := classify(features_of(rows), sheet, settings.outcome, seed))
            }
            scores, predicted = (
                pd.concat(
                    {m: getattr(t, part) for m, t in trees.items()}, names=["method"]
                ).reset_index(0)
                for part in ("scores", "predictions")
            )
            write_table(scores, classifier)
            write_table(predicted, predictions)
            for positive, outcomes in sheet.groupby("positive")["outcome"]:
                side = "positive" if positive else "negative"
                page.note(f"Counted as {side}: {listed(outcomes.unique())}.")
            describe_trees(page, trees, scores, settings.outcome)
