"""Read, compensate, clean and transform a share of the cohort's files.

Each sample's events are stored with a stamp of all that they were made from, and are made again
only if that has changed. The rule's one output is a receipt that lists those stamps.
"""

import errno
import hashlib
import json
import logging
import uuid
from collections import defaultdict
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.core.workers import in_processes
from cytovi_workflow.formats.store import read_stamp, write_events
from cytovi_workflow.ingest.plan import CohortPlan, SamplePlan
from cytovi_workflow.ingest.request import Request
from cytovi_workflow.ingest.sample import Contents, ingest_sample
from cytovi_workflow.pipeline.written import given_stamp

log = logging.getLogger(__name__)
WORKERS_MB = 1700
"""What the workers may hold together. One alone takes what its file needs."""
WORKER_MB, MB_PER_FILE_MB = 100, 3


class Task(BaseModel):
    """One sample."""

    request: Request
    store: Path
    name: str = ""
    plan: SamplePlan | None = None
    population: Path | None = None
    stamp: str = ""


def _checksum(path: str | Path) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _stamp(task: Task, code: str) -> str:
    parts = [code, task.model_dump_json(include={"request", "plan"})]
    parts += map(given_stamp, task.request.paths)
    parts += [_checksum(task.population)] if task.population else []
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()[:32]


def ingest_file(tasks: list[Task]) -> None:
    """Store the samples of one file. Each store appears whole, or not at all."""
    file = tasks[0].request.file
    checksum = _checksum(file)
    pool: dict[str, Contents] = {}
    for task in tasks:
        population = np.load(task.population) if task.population else None
        kept, record = ingest_sample(task.request, task.plan, population, last_pool=pool)
        kept.header.sha256 = checksum
        partial = task.store.with_name(f".{uuid.uuid4().hex}.h5")
        try:
            write_events(partial, kept, record.model_dump_json(), task.stamp)
            partial.replace(task.store)
        finally:
            partial.unlink(missing_ok=True)
        for note in record.notes:
            log.warning("%s: %s", file, note)
        log.info(
            "%s: %s, %d markers, kept %d of %d events; compensation %s.",
            file,
            kept.header.technology,
            len(kept.header.markers),
            kept.header.n_events,
            record.events_in_file,
            record.compensation,
        )


def _failure(tasks: list[Task]) -> str:
    """Why a file could not be ingested, if so. The other files go on, unless the disk is full."""
    file = tasks[0].request.file
    try:
        ingest_file(tasks)
    except WorkflowError as error:
        return f"{file}: {error}"
    except Exception as error:
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
            raise
        log.warning("%s could not be ingested.", file, exc_info=error)
        return f"{file}: {type(error).__name__}: {error}"
    return ""


def run(
    tasks: list[Task],
    code: str,
    receipt: Path,
    threads: int = 1,
    cohort_plan: Path | None = None,
) -> None:
    """`code` changes with the code that ingests."""
    if cohort_plan:
        plans = CohortPlan.unpacked(json.loads(cohort_plan.read_bytes())).samples
        for task in tasks:
            task.plan = plans[task.name]
    due = defaultdict(list)
    for task in tasks:
        task.stamp = _stamp(task, code)
        if read_stamp(task.store) != task.stamp:
            task.store.parent.mkdir(parents=True, exist_ok=True)
            task.store.unlink(missing_ok=True)
            due[task.request.file].append(task)
    log.info("Reading %d of %d samples.", sum(map(len, due.values())), len(tasks))

    largest = max((Path(file).stat().st_size for file in due), default=0) / 1e6
    workers = min(threads, int(WORKERS_MB / (WORKER_MB + MB_PER_FILE_MB * largest)))
    if failures := list(filter(None, in_processes(_failure, list(due.values()), workers))):
        raise WorkflowError("\n".join(failures))
    receipt.write_text(json.dumps({task.store.name: task.stamp for task in tasks}))
