"""One file to clean, transformed events."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.formats.store import Events, Header
from cytovi_workflow.ingest import transforms
from cytovi_workflow.ingest.channels import Channel
from cytovi_workflow.ingest.clean import BLOCK, clean
from cytovi_workflow.ingest.controls.unmixing import seen_through
from cytovi_workflow.ingest.labels import read_labels
from cytovi_workflow.ingest.mass.barcodes import Debarcoded, debarcode
from cytovi_workflow.ingest.mass.beads import normalise
from cytovi_workflow.ingest.plan import Opener, PlannedFile, SamplePlan, open_request
from cytovi_workflow.ingest.planning import spill
from cytovi_workflow.ingest.planning.cohort import plan_alone
from cytovi_workflow.ingest.record import BeadTrace, Record
from cytovi_workflow.ingest.request import Request
from cytovi_workflow.sheets.barcodes import read_key

if TYPE_CHECKING:
    from cytovi_workflow.ingest.workspace import Gated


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
    source = seen_through(plan.matrix, open_file(request))
    file = PlannedFile(source, plan.model_copy(update={"notes": list(plan.notes)}))
    if file.source.detectors != [channel.detector for channel in plan.channels]:
        raise WorkflowError("Its channels have changed since preflight. Run again.")
    file.gating = spill.find_gating(file, request)
    if plan.compensates and (matrix := spill.find_matrix(file, request)):
        file.compensator = spill.compensator_for(file, matrix)
    return file


@dataclass
class Contents:
    """A whole file, normalised and debarcoded, which all the samples of a pool share."""

    values: np.ndarray
    gated: "Gated | None"
    label_names: list[str]
    label_codes: np.ndarray
    beads: BeadTrace | None
    debarcoded: Debarcoded | None = None


def _read(file: PlannedFile, request: Request) -> Contents:
    n_events = file.source.n_events
    values = file.source.read(0, n_events)
    gated = file.gating.apply(values) if file.gating else None
    if request.labels:
        labels = read_labels(Path(request.labels), n_events)
    elif gated:
        labels = gated.label_names, gated.label_codes
    else:
        labels = [], np.full(n_events, -1, np.int16)
    beads = normalise(values, file.channels, file.plan.normalisation)
    contents = Contents(values, gated, *labels, beads)
    if request.barcodes:
        contents.debarcoded = debarcode(values, file.channels, read_key(request.barcodes))
        contents.debarcoded.pool.file = Path(request.file).name
    return contents


def _read_pool(file: PlannedFile, request: Request, last: dict[str, Contents]) -> Contents:
    asked = request.model_dump_json(include={"file", "dataset", "labels"})
    if (asked := f"{asked}{file.plan.normalisation}") not in last:
        last.clear()
        last[asked] = _read(file, request)
    return last[asked]


def ingest_sample(
    request: Request,
    plan: SamplePlan | None = None,
    population: np.ndarray | None = None,
    open_file: Opener = open_request,
    last_pool: dict[str, Contents] | None = None,
) -> tuple[Events, Record]:
    """Decode, compensate, clean and transform. `population` lists the only events to keep.

    Without its share of a cohort's plan, the sample is planned as a cohort of one.
    Calls that are given one dict as `last_pool` read a pool once for its samples in a row.
    """
    if plan is None:
        plan = plan_alone(request, open_file)
    file = _open(request, plan, open_file)
    if request.barcodes:
        contents = _read_pool(file, request, {} if last_pool is None else last_pool)
    else:
        contents = _read(file, request)
    values, gated, debarcoded = contents.values, contents.gated, contents.debarcoded
    barcode, events = "", np.arange(len(values))
    if debarcoded:
        barcode = debarcoded.key.find(request.barcode) or ""
        values = values[events := debarcoded.rows(barcode)]

    cleaner = clean(values, file, request.cleaning, plan.cleaning)
    if gated and gated.population is not None:
        cleaner.keep_only("workspace population", gated.population[events])
    if population is not None:
        cleaner.keep_only("population", np.isin(events, population))
    elif len(cleaner.rows) == 0 and not debarcoded:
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
        events_in_file=len(events),
        normalisation=plan.normalisation,
        beads=contents.beads,
        barcode=barcode,
        pool=debarcoded.pool if debarcoded else None,
        compensation=plan.compensation,
        matrix=plan.matrix,
        channels=plan.channels,
        steps=cleaner.steps,
        gates=gated.counts if gated else [],
        notes=file.notes,
    )
    kept = _transformed(values, rows, plan.markers)
    event = events[rows]
    return Events(header, kept, event, contents.label_names, contents.label_codes[event]), record
