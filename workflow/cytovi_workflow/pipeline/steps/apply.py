"""Write every event of every sample, with all that the model gives for it."""

import logging
from pathlib import Path

from cytovi_workflow.analyses.every_event import Applier
from cytovi_workflow.config.model import Outputs
from cytovi_workflow.formats.h5ad_parts import read_with_layers
from cytovi_workflow.populations.catalogue import read_catalogue
from cytovi_workflow.populations.extending import Extender
from cytovi_workflow.populations.finding import Populations
from cytovi_workflow.populations.label_transfer import labeller_for
from cytovi_workflow.reference.mapped import MappedModel, load_model
from cytovi_workflow.sheets.obs_columns import sheet_table

log = logging.getLogger(__name__)


def run(
    events: list[Path],
    model: Path,
    cells: Path,
    cell_types: Path,
    samples: list[Path],
    metadata: list[tuple[str, dict[str, str]]],
    first: int,
    outputs: Outputs,
    device: str,
    seed: int,
    populations: Path | None = None,
) -> None:
    """`metadata` is the whole cohort's, so that column types agree; ours start at `first`."""
    cohort, sheet = read_with_layers(cells), sheet_table(dict(metadata))
    fitted = load_model(model)
    labeller = fitted.labeller if isinstance(fitted, MappedModel) else labeller_for
    assigner = Populations.model_validate_json(populations.read_bytes()) if populations else None
    extender = Extender(cohort, labeller(cohort, seed), assigner, read_catalogue(cell_types), seed)
    applier = Applier(fitted, extender, outputs, seed)
    for done, (name, source, target) in enumerate(
        zip(sheet.index[first : first + len(events)], events, samples, strict=True), 1
    ):
        applier.write(name, source, sheet.loc[[name]], target)
        if done % max(1, len(samples) // 10) == 0:
            log.info("Wrote %d of %d samples.", done, len(samples))
