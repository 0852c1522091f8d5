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
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from pydantic import BaseModel
from threadpoolctl import threadpool_limits

from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.core.workers import in_processes
from cytovi_workflow.formats.store import read_stamp, write_events
from cytovi_workflow.ingest.plan import CohortPlan, SamplePlan
from cytovi_workflow.ingest.request import Request
from cytovi_workflow.ingest.sample import Contents, ingest_sample
from cytovi_workflow.pipeline.written import checksum, given_stamp

log = logging.getLogger(__name__)
WORKERS_MB = 1700
"""What the workers may hold together. One alone takes what its file needs."""
WORKER_MB, MB_PER_FILE_MB = 100, 3
MOST_FAILURES = 10


class Task(BaseModel):
    """One sample."""

    request: Request
    store: Path
    name: str = ""
    plan: SamplePlan | None = None
    population: Path | None = None
    stamp: str = ""


def _stamp(task: Task, code: str) -> str:
    parts = [code, task.model_dump_json(include={"request", "plan"})]
    parts += map(given_stamp, task.request.paths)
    parts += [checksum(task.population)] if task.population else []
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()[:32]


def ingest_file(tasks: list[Task], has_spare_core: bool = False) -> None:
    """Store the samples of one file. Each store appears whole, or not at all."""
    with ThreadPoolExecutor(1) as beside:
        sha256 = beside.submit(checksum, tasks[0].request.file)
        if not has_spare_core:
            sha256.result()
        _store(tasks, sha256)


def _store(tasks: list[Task], sha256: Future[str]) -> None:
    file = tasks[0].request.file
    pool: dict[str, Contents] = {}
    for task in tasks:
        population = np.load(task.population) if task.population else None
        kept, record = ingest_sample(task.request, task.plan, population, last_pool=pool)
        kept.header.sha256 = sha256.result()
        aside = task.store.with_name(f".{uuid.uuid4().hex}.h5")
        try:
            write_events(aside, kept, record.model_dump_json(), task.stamp)
            aside.replace(task.store)
        finally:
            aside.unlink(missing_ok=True)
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


def _failure(tasks: list[Task], has_spare_core: bool) -> str:
    """Why a file could not be ingested, if so. The other files go on, unless the disk is full."""
    file = tasks[0].request.file
    try:
        ingest_file(tasks, has_spare_core)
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
    plans: list[tuple[SamplePlan, list[str]]],
    code: str,
    receipt: Path,
    threads: int = 1,
    cohort_plan: Path | None = None,
) -> None:
    """`code` changes with the code that ingests. Simulated files have a `cohort_plan` instead."""
    planned = {name: plan for plan, names in plans for name in names}
    if cohort_plan:
        planned = CohortPlan.unpacked(json.loads(cohort_plan.read_bytes())).samples
    due = defaultdict(list)
    for task in tasks:
        task.plan = planned.get(task.name)
        task.stamp = _stamp(task, code)
        if read_stamp(task.store) != task.stamp:
            task.store.parent.mkdir(parents=True, exist_ok=True)
            task.store.unlink(missing_ok=True)
            due[task.request.file].append(task)
    log.info("Reading %d of %d samples.", sum(map(len, due.values())), len(tasks))

    by_workers, failures = defaultdict(list), list[str]()
    for file, own in due.items():
        megabytes = WORKER_MB + MB_PER_FILE_MB * Path(file).stat().st_size / 1e6
        by_workers[min(threads, int(WORKERS_MB / megabytes) or 1)].append(own)
    # Matrix products round otherwise on several threads, and results must not depend on the cores.
    with threadpool_limits(1):
        for workers, files in by_workers.items():
            work = partial(_failure, has_spare_core=min(workers, len(files)) < threads)
            failures += filter(None, in_processes(work, files, workers))
    if rest := failures[MOST_FAILURES:]:
        log.warning("%s", "\n".join(rest))
        failures[MOST_FAILURES:] = [f"{len(rest)} more files failed: the job's log names them."]
    if failures:
        raise WorkflowError("\n".join(failures))
    receipt.write_text(json.dumps({task.store.name: task.stamp for task in tasks}))
