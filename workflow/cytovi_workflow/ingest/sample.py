"""One file to clean, transformed events."""

from pathlib import Path

import numpy as np

from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.formats.store import Events, Header
from cytovi_workflow.ingest import transforms
from cytovi_workflow.ingest.channels import Channel
from cytovi_workflow.ingest.clean import BLOCK, clean
from cytovi_workflow.ingest.compensate import align
from cytovi_workflow.ingest.labels import read_labels
from cytovi_workflow.ingest.plan import Opener, PlannedFile, SamplePlan, open_request
from cytovi_workflow.ingest.planning import spill
from cytovi_workflow.ingest.planning.cohort import plan_alone
from cytovi_workflow.ingest.record import Record
from cytovi_workflow.ingest.request import Request


def _transformed(values: np.ndarray, rows: np.ndarray, markers: list[Channel]) -> np.ndarray:
    """The kept events' markers, written over the front of `values` so that a file is held once."""
    result = values.reshape(-1)[: len(rows) * len(markers)].reshape(len(rows), len(markers))
    columns = [marker.column for marker in markers]
    transform = transforms.of_columns([marker.transform for marker in markers])
    for start in range(0, len(rows), BLOCK):
        block = values.take(rows[start : start + BLOCK], 0).take(columns, 1)
        result[start : start + BLOCK] = transform(block)
    return result


def _open(request: Request, plan: SamplePlan, open_file: Opener) -> PlannedFile:
    file = PlannedFile(open_file(request), plan.model_copy(update={"notes": list(plan.notes)}))
    if file.source.detectors != [channel.detector for channel in plan.channels]:
        raise WorkflowError("Its channels have changed since preflight. Run again.")
    file.gating = spill.find_gating(file, request)
    if plan.compensates and (matrix := spill.find_matrix(file, request)):
        file.compensator = align(matrix, file.source)
    return file


def ingest_sample(
    request: Request,
    plan: SamplePlan | None = None,
    population: np.ndarray | None = None,
    open_file: Opener = open_request,
) -> tuple[Events, Record]:
    """Decode, compensate, clean and transform. `population` lists the only events to keep.

    Without its share of a cohort's plan, the sample is planned as a cohort of one.
    """
    if plan is None:
        plan = plan_alone(request, open_file)
    file = _open(request, plan, open_file)
    n_events = file.source.n_events
    values = file.source.read(0, n_events)
    gated = file.gating.apply(values) if file.gating else None
    if request.labels:
        label_names, label_codes = read_labels(Path(request.labels), n_events)
    elif gated:
        label_names, label_codes = gated.label_names, gated.label_codes
    else:
        label_names, label_codes = [], np.full(n_events, -1, np.int16)

    cleaner = clean(values, file, request.cleaning, plan.cleaning)
    if gated and gated.population is not None:
        cleaner.keep_only("workspace population", gated.population)
    if population is not None:
        cleaner.keep_only("population", np.isin(np.arange(n_events), population))
    elif len(cleaner.rows) == 0:
        last = next(step for step in cleaner.steps if step.events_out == 0)
        raise WorkflowError(
            f"No event is left after the step '{last.name}', which got {last.events_in:,}. "
            "Change that step under `cleaning`, or take the sample out of the sheet."
        )

    rows = cleaner.rows
    header = Header(
        markers=[channel.name for channel in plan.markers],
        technology=plan.technology,
        transforms=[channel.transform for channel in plan.markers],
        n_events=len(rows),
    )
    record = Record(
        technology=plan.technology,
        events_in_file=n_events,
        compensation=plan.compensation,
        matrix=plan.matrix,
        channels=plan.channels,
        steps=cleaner.steps,
        gates=gated.counts if gated else [],
        notes=file.notes,
    )
    kept = _transformed(values, rows, plan.markers)
    return Events(header, kept, rows, label_names, label_codes[rows]), record
