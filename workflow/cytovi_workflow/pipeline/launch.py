"""Run one step: `python launch.py LOG`, with the job as JSON on standard input.

It is run by path, so that a rule's conda environment needs no copy of this package and sees
nothing else of the environment that Snakemake runs in. Without a log, it serves the jobs of a
local run: see `forking.py`.
"""

import atexit
import errno
import gc
import hashlib
import importlib
import importlib.util
import inspect
import json
import logging
import os
import platform
import shutil
import sys
import tempfile
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

THREAD_VARIABLES = ["OMP", "OPENBLAS", "MKL", "NUMEXPR", "NUMBA"]
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
log = logging.getLogger("cytovi_workflow")


def limit_threads(threads: int) -> None:
    for library in THREAD_VARIABLES:
        os.environ[f"{library}_NUM_THREADS"] = str(threads)
    # XLA, under JAX, sizes its thread pools from this.
    os.environ["NPROC"] = str(threads)
    # In a fork, they were loaded with one thread.
    if threads > 1 and "numpy" in sys.modules:
        from threadpoolctl import threadpool_limits

        threadpool_limits(threads)


def load_package() -> None:
    init = Path(__file__).parents[1] / "__init__.py"
    spec = importlib.util.spec_from_file_location("cytovi_workflow", init)
    assert spec and spec.loader
    sys.modules[spec.name] = package = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(package)


def import_step(name: str, *others: str) -> Any:
    """Without the garbage collector, which would spend a third of the job's start on libraries."""
    gc.disable()
    module = importlib.import_module(f"cytovi_workflow.pipeline.steps.{name}")
    for other in others:
        importlib.import_module(other)
    gc.freeze()
    gc.enable()
    return module.run


def log_failure(error: BaseException | None) -> None:
    from cytovi_workflow.core.errors import WorkflowError

    # By text, since HDF5 wraps the system's error in its own.
    causes = [cause for cause in map(os.strerror, NO_ROOM) if cause in str(error)]
    if isinstance(error, WorkflowError):
        log.error("Error: %s", error)
    elif causes:
        log.error("Error: %s. Make room, then run again.", causes[0])
    else:
        log.error("Error: the step failed.", exc_info=error)


def run_step(job: dict[str, Any]) -> None:
    """Outputs are written aside and moved into place last, so a killed job leaves none."""
    from pydantic import validate_call

    from cytovi_workflow.pipeline.written import write_record

    tag = hashlib.sha256(json.dumps(job["outputs"]).encode()).hexdigest()[:12]
    # Each attempt has its own folder, so one that outlived a killed run cannot write into ours.
    aside = f".partial-{tag}-{uuid.uuid4().hex[:8]}"
    staged: dict[Path, Path] = {}

    def stage(output: str | list[str]) -> Any:
        if isinstance(output, list):
            return [stage(path) for path in output]
        final = Path(output)
        staged[final] = final.parent / aside / final.name
        return staged[final]

    arguments = job["arguments"] | {name: stage(path) for name, path in job["outputs"].items()}
    folders = {path.parent for path in staged.values()}
    for folder in folders:
        for earlier in folder.parent.glob(f".partial-{tag}-*"):
            shutil.rmtree(earlier, ignore_errors=True)
        folder.mkdir(parents=True)

    def discard() -> None:
        for folder in folders:
            shutil.rmtree(folder, ignore_errors=True)

    def stop_on_lost_write(unraisable: Any) -> None:
        """h5py flushes a dataset as it is collected, ignores a failure, and may then crash."""
        if "write failed" in str(unraisable.exc_value):
            discard()
            log_failure(unraisable.exc_value)
            os._exit(1)
        sys.__unraisablehook__(unraisable)

    sys.unraisablehook = stop_on_lost_write
    try:
        run = import_step(job["step"])
        if "threads" in inspect.signature(run).parameters:
            arguments["threads"] = job["threads"]
        validate_call(run)(**arguments)
        named = [job["arguments"][name] for name in job["inputs"]]
        inputs = [path for one in named for path in ([one] if isinstance(one, str) else one)]
        write_record(Path(job["results"]), inputs, staged)
        for final, partial in staged.items():
            partial.replace(final)
    finally:
        discard()


def describe_process(threads: int) -> str:
    """What the job really ran with, which under conda differs from rule to rule."""
    from cytovi_workflow.core.memory import peak_megabytes

    versions = [
        f"{name} {version}"
        for name, module in sorted(sys.modules.copy().items())
        if "." not in name
        and name not in sys.stdlib_module_names
        and isinstance(version := getattr(module, "__dict__", {}).get("__version__"), str)
    ]
    return (
        f"Done on {platform.node()}. Threads: {threads}. Peak memory: {peak_megabytes():.0f} MB. "
        f"CPU time: {sum(os.times()[:4]):.1f} s. "
        f"Python {platform.python_version()} ({sys.prefix}), {', '.join(versions)}."
    )


def run_logged(job: dict[str, Any], path: str) -> int:
    limit_threads(job["threads"])
    log_file = logging.FileHandler(path, mode="w", encoding="utf-8")
    log_file.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    # On a full disk the log fails too, and must not bury the cause.
    logging.raiseExceptions = False
    log.setLevel(logging.INFO)
    log.propagate = False
    log.addHandler(log_file)
    log.addHandler(logging.StreamHandler())
    logging.captureWarnings(True)
    logging.getLogger("py.warnings").addHandler(log_file)
    try:
        run_step(job)
    except Exception as error:
        log_failure(error)
        return 1
    log_file.handle(logging.makeLogRecord({"msg": describe_process(job["threads"])}))
    return 0


def run_forks() -> int:
    """Returns in each fork, once its job has ended."""
    from cytovi_workflow.pipeline.forking import SUCCESS, serve

    limit_threads(1)
    request, reply = serve(import_step)
    os.environ["TMPDIR"], tempfile.tempdir = request["tmpdir"], None
    if not (status := run_logged(json.loads(Path(request["job"]).read_bytes()), request["log"])):
        with suppress(OSError):
            reply.send(SUCCESS)
    return status


def main() -> int:
    # Many cluster file systems refuse locks, and no file is read while it is written.
    os.environ.setdefault("HDF5_USE_FILE_LOCKING", "FALSE")
    # Once glibc has freed so large a block, it reuses memory, and arrays cost no page faults.
    bytes(32_000_000)
    load_package()
    return run_logged(json.load(sys.stdin), sys.argv[1]) if sys.argv[1:] else run_forks()


def leave() -> None:
    """As the last exit hook, skip unloading the libraries: up to 0.4 s a job with torch."""
    sys.stdout.flush()
    os._exit(status)


if __name__ == "__main__":
    status = 1
    atexit.register(leave)
    status = main()
