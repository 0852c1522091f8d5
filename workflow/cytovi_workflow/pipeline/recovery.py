"""What the Snakefile does when things go wrong: plain messages, and a way on after a kill."""

import atexit
import re
import shutil
import socket
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from cytovi_workflow.core.errors import WorkflowError

LOCKS = Path(".snakemake/locks")
OWNER = Path(".snakemake/lock_owner")
LOGGED_ERROR = re.compile(r"^[\d-]+ [\d:,]+ (Error: .*)", re.MULTILINE | re.DOTALL)
MOST_ERRORS = 5


@contextmanager
def plain_errors() -> Iterator[None]:
    """Stop with the message alone, where Snakemake would add a traceback."""
    try:
        yield
    except WorkflowError as error:
        raise SystemExit(f"Error: {error}") from None


def logged_errors(logs: Iterable[str], since: float) -> str:
    """Why jobs failed, to be printed last: Snakemake's own account lists files, not causes."""
    errors = [
        f"{log}:\n{error[1].strip()}"
        for log in map(Path, logs)
        if log.is_file()
        and log.stat().st_mtime >= since
        and (error := LOGGED_ERROR.search(log.read_text("utf-8", errors="replace")))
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
