"""Read, compensate, clean and transform one sample."""

import hashlib
import json
import logging
from pathlib import Path

import numpy as np

from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.formats.store import write_events
from cytovi_workflow.ingest.plan import CohortPlan, SamplePlan
from cytovi_workflow.ingest.request import Request
from cytovi_workflow.ingest.sample import ingest_sample

log = logging.getLogger(__name__)


def run(
    request: Request,
    population: list[Path],
    events: Path,
    plan: SamplePlan | None = None,
    cohort_plan: Path | None = None,
    name: str = "",
) -> None:
    if cohort_plan:
        plan = CohortPlan.unpacked(json.loads(cohort_plan.read_bytes())).samples[name]
    try:
        kept, record = ingest_sample(request, plan, np.load(population[0]) if population else None)
    except WorkflowError as error:
        raise WorkflowError(f"{request.file}: {error}") from None
    with Path(request.file).open("rb") as source:
        kept.header.sha256 = hashlib.file_digest(source, "sha256").hexdigest()
    write_events(events, kept, record.model_dump_json())
    for note in record.notes:
        log.warning("%s: %s", request.file, note)
    log.info(
        "%s: %s, %d markers, kept %d of %d events; compensation %s.",
        request.file,
        kept.header.technology,
        len(kept.header.markers),
        kept.header.n_events,
        record.events_in_file,
        record.compensation,
    )
