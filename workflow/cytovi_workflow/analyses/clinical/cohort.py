"""The read-outs of every sample of a cohort, and the trees that classify samples by them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cytovi_workflow.analyses.clinical.classifier import Classified, classify, features_of
from cytovi_workflow.analyses.clinical.outcomes import Patient
from cytovi_workflow.analyses.clinical.readouts import check_markers, read_measured, sample_readouts
from cytovi_workflow.config.analyses import Clinical
from cytovi_workflow.formats.store import Stored
from cytovi_workflow.sheets.levels import find_levels


@dataclass(repr=False)
class ClinicalResult:
    """The tables of `results/clinical/`."""

    readouts: pd.DataFrame
    """A row per sample and population, and one for the manual gate."""
    classifier: pd.DataFrame | None
    """How well the trees tell the outcome, if there is one."""
    predictions: pd.DataFrame | None
    """Each sample's probability of a positive outcome."""
    trees: dict[str, Classified]
    settings: Clinical


def read_out_cohort(
    patients: Sequence[Patient],
    events: Sequence[Stored],
    named: Iterable[tuple[pd.Series, np.ndarray | None]],
    levels: list[str],
    settings: Clinical,
    seed: int,
) -> ClinicalResult:
    """`named` gives each sample's populations, which are among `levels`, and their confidence."""
    check_markers(events, settings)
    pooled = find_levels(settings.population, levels, settings.column)
    parent = find_levels(settings.parent, levels, settings.column)
    # The whole is the same for every population, so that their shares add up.
    populations = {" + ".join(pooled): pooled} if pooled else {x: [x] for x in parent or levels}
    table = pd.DataFrame(
        patient.model_dump(include={"sample", "donor", "outcome"}) | row
        for patient, stored, (groups, confidence) in zip(patients, events, named, strict=True)
        for row in sample_readouts(
            groups, confidence, read_measured(stored, settings), populations, parent, settings
        )
    ).astype({"events": "Int64", "total": "Int64"})
    if not settings.outcome:
        return ClinicalResult(table, None, None, {}, settings)
    sheet = pd.DataFrame(map(dict, patients)).set_index("sample")
    trees = {
        method: classified
        for method, rows in table.groupby("method", sort=False)
        if (classified := classify(features_of(rows), sheet, settings.outcome, seed))
    }
    scores, predicted = (
        pd.concat({m: getattr(t, part) for m, t in trees.items()}, names=["method"]).reset_index(0)
        for part in ("scores", "predictions")
    )
    return ClinicalResult(table, scores, predicted, trees, settings)
