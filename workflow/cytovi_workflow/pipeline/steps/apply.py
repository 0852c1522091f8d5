"""Write every event of some samples, with all that the model gives for it, and tally them."""

import logging
from pathlib import Path

from threadpoolctl import threadpool_limits

from cytovi_workflow.analyses.event_names import EventNames
from cytovi_workflow.analyses.every_event import Applier, Task
from cytovi_workflow.config.model import Outputs
from cytovi_workflow.core import keys
from cytovi_workflow.formats.h5ad_parts import read_with_layers
from cytovi_workflow.populations.catalogue import read_catalogue
from cytovi_workflow.populations.extending import Extender
from cytovi_workflow.populations.finding import Populations
from cytovi_workflow.populations.label_transfer import labeller_for
from cytovi_workflow.populations.tally import Tally
from cytovi_workflow.reference.mapped import MappedModel, load_model

log = logging.getLogger(__name__)


def run(
    events: dict[str, Path],
    model: Path,
    cells: Path,
    cell_types: Path,
    samples: list[Path],
    tally: Path,
    metadata: dict[str, dict[str, str]],
    outputs: Outputs,
    label_column: str,
    seed: int,
    threads: int,
    populations: Path | None = None,
) -> None:
    """`events` are by sample, in the order of `samples`. `metadata` is the whole cohort's."""
    threadpool_limits(1)
    cohort, fitted = read_with_layers(cells, keys.CORRECTED, keys.IMPUTED), load_model(model)
    labeller = fitted.labeller if isinstance(fitted, MappedModel) else labeller_for
    assigner = Populations.model_validate_json(populations.read_bytes()) if populations else None
    extender = Extender(cohort, labeller(cohort, seed), assigner, seed)
    names = EventNames(metadata, read_catalogue(cell_types))
    applier = Applier(fitted, extender, names, outputs, label_column, seed)
    tasks = [Task(*source, target) for source, target in zip(events.items(), samples, strict=True)]
    done = []
    for one in applier.write_all(tasks, threads):
        done.append(one)
        if len(done) % max(1, len(samples) // 10) == 0:
            log.info("Wrote %d of %d samples.", len(done), len(samples))
    Tally.joined(done).save(tally)
