"""Run a method in a process of its own, to measure it and to outlive its crash."""

import importlib
import logging
import multiprocessing
import signal
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from math import nan

from threadpoolctl import threadpool_limits

from cytovi_workflow.core.memory import peak_megabytes

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Attempt[T]:
    result: T | None = None
    seconds: float = nan
    peak_mb: float = nan
    error: str = ""
    timed_out: bool = False

    def columns(self) -> dict[str, object]:
        status = "failed" if self.error else "ok"
        costs = {"seconds": self.seconds, "peak_mb": self.peak_mb}
        return {"status": status} | costs | {"error": self.error}


def _measured[T](
    work: Callable[[], T], libraries: Sequence[str], threads: int, limit_seconds: int
) -> Attempt[T]:
    for library in libraries:
        importlib.import_module(library)
    signal.alarm(limit_seconds)
    with threadpool_limits(threads):
        started = time.perf_counter()
        result = work()
        seconds = time.perf_counter() - started
    return Attempt(result, seconds, peak_megabytes())


def attempt[T](
    work: Callable[[], T], libraries: Sequence[str] = (), threads: int = 1, limit_seconds: int = 0
) -> Attempt[T]:
    """Call `work`, after importing `libraries` off the clock.

    The process is forked, so with several threads call this before the caller itself uses OpenMP.
    """
    started, late = time.perf_counter(), False
    try:
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as process:
            return process.submit(_measured, work, libraries, threads, limit_seconds).result()
    except BrokenProcessPool:
        late = 0 < limit_seconds <= time.perf_counter() - started
        error = f"stopped after {limit_seconds} s" if late else "crashed, or ran out of memory"
        log.warning("A method %s.", error)
    except Exception as raised:
        error = " ".join(f"{type(raised).__name__}: {raised}".split())
        log.warning("A method failed, and the others go on.", exc_info=True)
    return Attempt(error=error, timed_out=late)
