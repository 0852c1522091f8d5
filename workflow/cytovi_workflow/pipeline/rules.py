"""What the Snakemake rules call. Every Slurm job loads this again, so it imports nothing heavy."""

import hashlib
import json
import shlex
import sys
import uuid
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from cytovi_workflow.pipeline.software import PACKAGE
from cytovi_workflow.pipeline.written import given_stamp

LAUNCH = ["-P", str(PACKAGE / "pipeline/launch.py")]
JOBS = Path(".snakemake/jobs")


def given_file_stamp(files: Iterable[str]) -> str:
    """Changes when any of the files is replaced, even by an older one."""
    return hashlib.sha256("\n".join(map(given_stamp, files)).encode()).hexdigest()[:16]


def _named(files: Any) -> dict[str, Any]:
    return {
        name: str(value) if isinstance(value, str) else [str(path) for path in value]
        for name, value in files.items()
    }


def _job_file(job: str) -> Path:
    """Not in the command, which Snakemake prints on failure and stores once for each output."""
    path = JOBS / f"{hashlib.sha256(job.encode()).hexdigest()[:24]}.json"
    if not path.exists():
        JOBS.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{uuid.uuid4().hex}")
        partial.write_text(job)
        partial.replace(path)
    return path


def step_params(
    use_conda: bool,
    results: str,
    name: str,
    /,
    unwatched: Mapping[str, Any] | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """The `params` of a rule that calls `steps/<name>.py`'s `run`.

    `run` gets the rule's named inputs, its named outputs and `settings` as keywords. A setting may
    be a function of the wildcards. The rule runs again when they change, but not for `unwatched`.
    """

    resolved: dict[tuple[str, ...], Any] = {}

    def resolve(wildcards: Any) -> Any:
        if (job := tuple(wildcards)) not in resolved:
            values = {key: x(wildcards) if callable(x) else x for key, x in settings.items()}
            resolved[job] = to_jsonable_python(values)
        return resolved[job]

    def fingerprint(wildcards: Any) -> str:
        text = json.dumps(resolve(wildcards), sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    # Snakemake does not track a param that takes `threads`, so a moved interpreter reruns nothing.
    def command(wildcards: Any, input: Any, output: Any, threads: int) -> str:
        job = {
            "step": name,
            "arguments": resolve(wildcards) | _named(input) | dict(unwatched or {}),
            "outputs": _named(output),
            "inputs": list(_named(input)),
            "results": results,
            "threads": threads,
        }
        python = "python" if use_conda else sys.executable
        return f"{shlex.join([python, *LAUNCH])} < {_job_file(json.dumps(job))}"

    return {"step": name, "fingerprint": fingerprint, "command": command}
