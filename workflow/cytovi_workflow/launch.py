"""Run one step: `python launch.py LOG`, with the job as JSON on standard input.

It is run by path, so that a rule's conda environment needs no copy of this package and sees
nothing else of the environment that Snakemake runs in.
"""

import hashlib
import importlib
import importlib.util
import inspect
import json
import logging
import os
import shutil
import sys
from pathlib import Path
from typing import Any

THREAD_VARIABLES = ["OMP", "OPENBLAS", "MKL", "NUMEXPR", "NUMBA"]
log = logging.getLogger("cytovi_workflow")


def limit_threads(threads: int) -> None:
    for library in THREAD_VARIABLES:
        os.environ[f"{library}_NUM_THREADS"] = str(threads)
    # XLA, under JAX, sizes its thread pools from this.
    os.environ["NPROC"] = str(threads)


def load_package() -> None:
    init = Path(__file__).with_name("__init__.py")
    spec = importlib.util.spec_from_file_location("cytovi_workflow", init)
    assert spec and spec.loader
    sys.modules[spec.name] = package = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(package)


def run_step(job: dict[str, Any]) -> None:
    """Outputs are written aside and moved into place last, so a killed job leaves none."""
    from pydantic import validate_call

    tag = hashlib.sha256(json.dumps(job["outputs"]).encode()).hexdigest()[:12]
    staged: dict[Path, Path] = {}

    def stage(output: str | list[str]) -> Any:
        if isinstance(output, list):
            return [stage(path) for path in output]
        final = Path(output)
        staged[final] = final.parent / f".partial-{tag}" / final.name
        return staged[final]

    arguments = job["arguments"] | {name: stage(path) for name, path in job["outputs"].items()}
    folders = {path.parent for path in staged.values()}
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
    try:
        run = importlib.import_module(f"cytovi_workflow.steps.{job['step']}").run
        if "threads" in inspect.signature(run).parameters:
            arguments["threads"] = job["threads"]
        validate_call(run)(**arguments)
        for final, partial in staged.items():
            partial.replace(final)
    finally:
        for folder in folders:
            shutil.rmtree(folder)


def main() -> int:
    job = json.load(sys.stdin)
    limit_threads(job["threads"])
    load_package()
    from cytovi_workflow.errors import WorkflowError

    log_file = logging.FileHandler(sys.argv[1], mode="w", encoding="utf-8")
    log_file.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    log.setLevel(logging.INFO)
    log.propagate = False
    log.addHandler(log_file)
    log.addHandler(logging.StreamHandler())
    logging.captureWarnings(True)
    logging.getLogger("py.warnings").addHandler(log_file)
    try:
        run_step(job)
    except WorkflowError as error:
        log.error("Error: %s", error)
        return 1
    except Exception:
        log.exception("The step '%s' failed.", job["step"])
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
