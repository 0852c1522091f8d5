"""What the Snakefile does when things go wrong: plain messages, and a way on after a kill."""

import atexit
import re
import shutil
import socket
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from cytovi_workflow.core.errors import UNUSED_GPU, WorkflowError

LOCKS = Path(".snakemake/locks")
OWNER = Path(".snakemake/lock_owner")
TIME = re.compile(r"^[\d-]+ [\d:,]+ ", re.MULTILINE)
LOGGED_ERROR = re.compile(TIME.pattern + "(Error: .*)", re.MULTILINE | re.DOTALL)
MOST_ERRORS = 5


@contextmanager
def plain_errors() -> Iterator[None]:
    """Stop with the message alone, where Snakemake would add a traceback."""
    try:
        yield
    except WorkflowError as error:
        raise SystemExit(f"Error: {error}") from None


def first_message(log: Path) -> str:
    return TIME.split(log.read_text("utf-8", errors="replace"))[1].strip()


def _without_traceback(error: str) -> str:
    if "Traceback (most recent call last)" not in error:
        return error
    lines = error.rpartition("Traceback (most recent call last)")[2].splitlines()[1:]
    cause = next((line for line in lines if not line.startswith(" ")), "")
    return (
        f"Error: the step failed with {cause}\n"
        "If that points to nothing in your files or settings, report it with this log."
    )


def _written_since(logs: Iterable[str | Path], since: float) -> Iterator[tuple[Path, str]]:
    for log in map(Path, logs):
        if log.is_file() and log.stat().st_mtime >= since:
            yield log, log.read_text("utf-8", errors="replace")


def tell_of_unused_gpu(logs: Iterable[Path], since: float) -> None:
    """The run succeeds without it, so nobody would open the log."""
    for log, text in _written_since(logs, since):
        if warning := re.search(re.escape(UNUSED_GPU) + ".*", text):
            print(f"{warning[0]} (From {log}.)", file=sys.stderr)
            return


def logged_errors(logs: Iterable[str], since: float, is_brief: bool = False) -> str:
    """Why jobs failed, to be printed last: Snakemake's own account lists files, not causes."""
    errors = [
        f"{log}:\n{(_without_traceback if is_brief else str)(error[1].strip())}"
        for log, text in _written_since(logs, since)
        if (error := LOGGED_ERROR.search(text))
    ]
    if rest := errors[MOST_ERRORS:]:
        errors[MOST_ERRORS:] = [f"{len(rest)} more jobs failed: see their logs."]
    return "".join(f"\n{error}\n" for error in errors)


def record_lock_owner() -> None:
    """For local runs only: a cluster's jobs may outlive the run that holds the lock."""
    OWNER.write_text(f"{socket.gethostname()} {psutil.Process().pid}")
    atexit.register(OWNER.resolve().unlink, missing_ok=True)


def release_stale_lock() -> None:
    """Unlock only where it is certain that the lock's owner is dead: on its own machine."""
    with suppress(FileNotFoundError):
        host, _, pid = OWNER.read_text().partition(" ")
        if host == socket.gethostname() and not psutil.pid_exists(int(pid)):
            OWNER.unlink()
            shutil.rmtree(LOCKS)
