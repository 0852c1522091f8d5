"""A job's work on all its cores, in processes that share the job's imports."""

import multiprocessing
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any

from threadpoolctl import threadpool_limits

from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.core.memory import Workers, peak_megabytes

_work: Callable[[int], Any]
_inherited_megabytes: float


def _start_worker(work: Callable[[int], Any]) -> None:
    def end_with_the_job() -> None:
        job = multiprocessing.parent_process()
        assert job
        job.join()
        os._exit(1)

    global _work, _inherited_megabytes
    _work, _inherited_megabytes = work, peak_megabytes()
    threading.Thread(target=end_with_the_job, daemon=True).start()


def _work_on(number: int) -> tuple[Any, int, float]:
    return _work(number), os.getpid(), peak_megabytes() - _inherited_megabytes


def in_processes[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], workers: int
) -> Iterator[Result]:
    """As `map`. The workers are forked, so only the results are pickled."""
    if (workers := min(workers, len(items))) < 2:
        yield from map(function, items)
        return
    context, work = multiprocessing.get_context("fork"), lambda number: function(items[number])
    held: dict[int, float] = {}
    with (
        threadpool_limits(1),
        ProcessPoolExecutor(workers, context, _start_worker, (work,)) as pool,
    ):
        try:
            for result, worker, megabytes in pool.map(_work_on, range(len(items))):
                held[worker] = megabytes
                Workers.megabytes = max(Workers.megabytes, sum(held.values()))
                yield result
        except BrokenProcessPool:
            raise WorkflowError("A worker was killed, most likely for lack of memory.") from None
