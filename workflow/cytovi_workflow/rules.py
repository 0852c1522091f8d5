"""What the Snakemake rules call. Every Slurm job loads this again, so it imports nothing heavy."""

import hashlib
import json
import re
import shlex
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

PACKAGE = Path(__file__).resolve().parent
IMPORT = re.compile(r"^\s*from cytovi_workflow([\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


@cache
def _imported_files(source: Path) -> frozenset[Path]:
    candidates = []
    for module, names in IMPORT.findall(source.read_text("utf-8")):
        base = PACKAGE.joinpath(*module.split("."))
        candidates += [base.with_suffix(".py"), base / "__init__.py"]
        candidates += [base / f"{name}.py" for name in re.findall(r"\w+", names)]
    return frozenset(
        path for path in candidates if path.is_file() and path.parent != PACKAGE.parent
    )


@cache
def code_hash(step: str) -> str:
    """A hash of a step's module and all it imports from this package, which Snakemake cannot see."""
    seen, pending = set(), {PACKAGE / "steps" / f"{step}.py"}
    while pending:
        source = pending.pop()
        seen.add(source)
        pending |= _imported_files(source) - seen - {PACKAGE / "__init__.py"}
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(seen))).hexdigest()[:16]


def _named(files: Any) -> dict[str, Any]:
    return {
        name: str(value) if isinstance(value, str) else [str(path) for path in value]
        for name, value in files.items()
    }


def step_params(use_conda: bool, name: str, /, **settings: Any) -> dict[str, Callable[..., str]]:
    """The `params` of a rule that calls `steps/<name>.py`'s `run`.

    `run` gets the rule's named inputs, its named outputs and `settings` as keywords. A setting may
    be a function of the wildcards. The rule runs again when its settings or its code change.
    """

    def resolve(wildcards: Any) -> Any:
        return to_jsonable_python(
            {key: value(wildcards) if callable(value) else value for key, value in settings.items()}
        )

    def fingerprint(wildcards: Any) -> str:
        text = json.dumps(resolve(wildcards), sort_keys=True)
        return f"{hashlib.sha256(text.encode()).hexdigest()[:16]} {code_hash(name)}"

    # Snakemake does not track a param that takes `threads`, so a moved interpreter reruns nothing.
    def command(wildcards: Any, input: Any, output: Any, threads: int) -> str:
        job = {
            "step": name,
            "arguments": resolve(wildcards) | _named(input),
            "outputs": _named(output),
            "threads": threads,
        }
        python = "python" if use_conda else sys.executable
        launch = shlex.join([python, "-P", str(PACKAGE / "launch.py")])
        # printf is a shell builtin, so no limit on an argument's length applies.
        return f"printf %s {shlex.quote(json.dumps(job))} | {launch}"

    return {"fingerprint": fingerprint, "command": command}


def needs(
    memory_mb: int, minutes: int, *, memory_per_mb: float = 0, minutes_per_gb: float = 0
) -> dict[str, Callable[..., int]]:
    """The `resources` of a rule: a base plus a share of its input's size, doubled on each retry."""

    def memory(wildcards: Any, input: Any, attempt: int) -> int:
        return int((memory_mb + memory_per_mb * input.size_mb) * 2 ** (attempt - 1))

    def runtime(wildcards: Any, input: Any, attempt: int) -> int:
        return int((minutes + minutes_per_gb * input.size_mb / 1000) * 2 ** (attempt - 1))

    return {"mem_mb": memory, "runtime": runtime}
