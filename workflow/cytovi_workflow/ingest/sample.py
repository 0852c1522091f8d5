"""One file to clean, transformed events."""

import hashlib
from pathlib import Path

import numpy as np

from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.formats.store import Events, Header
from cytovi_workflow.ingest import transforms
from cytovi_workflow.ingest.channels import Channel
from cytovi_workflow.ingest.clean import BLOCK, clean
from cytovi_workflow.ingest.cleaning.decide import decide
from cytovi_workflow.ingest.labels import read_labels
from cytovi_workflow.ingest.plan import plan_channels, plan_compensation
from cytovi_workflow.ingest.record import Record
from cytovi_workflow.ingest.request import Request
from cytovi_workflow.ingest.suitability import transform_cautions, values_look


def _transformed(values: np.ndarray, rows: np.ndarray, markers: list[Channel]) -> np.ndarray:
    """The kept events' markers, written over the front of `values` so that a file is held once."""
    result = values.reshape(-1)[: len(rows) * len(markers)].reshape(len(rows), len(markers))
    for start in range(0, len(rows), BLOCK):
        block = values[rows[start : start + BLOCK]].T
        columns = [transforms.apply(block[m.column].copy(), m.transform) for m in markers]
        result[start : start + BLOCK] = np.array(columns).T
    return result


def ingest_sample(request: Request, population: np.ndarray | None = None) -> tuple[Events, Record]:
    """Decode, compensate, clean and transform. `population` lists the only events to keep."""
    plan = plan_channels(request)
    plan_compensation(plan, request)
    if request.transform.check:
        plan.notes += transform_cautions(plan, values_look(plan))
    n_events = plan.source.n_events
    values = plan.source.read(0, n_events)
    gated = plan.gating.apply(values) if plan.gating else None
    if request.labels:
        label_names, label_codes = read_labels(Path(request.labels), n_events)
    elif gated:
        label_names, label_codes = gated.label_names, gated.label_codes
    else:
        label_names, label_codes = [], np.full(n_events, -1, np.int16)

    cleaner = clean(values, plan, request.cleaning, decide([plan])[0])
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

    with plan.source.path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    rows = cleaner.rows
    header = Header(
        markers=[channel.name for channel in plan.markers],
        technology=plan.technology,
        transforms=[channel.transform for channel in plan.markers],
        n_events=len(rows),
        sha256=digest,
    )
    record = Record(
        technology=plan.technology,
        events_in_file=n_events,
        compensation=plan.compensation,
        channels=plan.channels,
        steps=cleaner.steps,
        gates=gated.counts if gated else [],
        notes=plan.notes,
    )
    kept = _transformed(values, rows, plan.markers)
    return Events(header, kept, rows, label_names, label_codes[rows]), record
