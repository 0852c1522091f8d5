"""A local run imports its libraries once, in a server, and each job is a fork of that process.

The server is `launch.py` without a log. It listens on a socket pair that only Snakemake holds, and
so ends with Snakemake, however that ends. Without a server, a job runs its shell command.
"""

import atexit
import inspect
import json
import os
import select
import shlex
import signal
import socket
import subprocess
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

# In the order of need. Importing them must start no thread pool, which a fork would break, and
# change no library's settings. Nor may they import torch or JAX, whose 350 MB would count towards
# every job's memory. Any other step is imported by its own job.
SHARED_STEPS = [
    *("ingest", "merge", "embed", "qc", "benchmark_imputation", "benchmark_methods"),
    *("annotate", "apply", "summarise_samples", "count_neighbourhoods", "name_samples"),
    *("tabulate_expression", "abundance_scores", "compare", "sample_view", "describe_populations"),
    *("describe_gates", "unequal_losses", "overview", "benchmark_integration", "build_reference"),
    *("cohort", "report"),
]
# What several of them import only once they run.
LATE_IMPORTS = {
    "embed": ["scranpy"],
    "compare": ["ftfy"],
    "cohort": ["pyarrow.dataset", "pyarrow.parquet"],
}
MESSAGE_BYTES = 1 << 16
SUCCESS = b"done"


def serve(import_step: Callable[..., object]) -> tuple[dict[str, Any], socket.socket]:
    """Returns only in a fork, with its request and the socket on which it reports success."""
    snakemake, wanted = socket.socket(fileno=os.dup(0)), list[str]()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    def load(step: str) -> None:
        import_step(step, *LATE_IMPORTS.get(step, []))

    def reap(*_: object) -> None:
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass

    signal.signal(signal.SIGCHLD, reap)
    while True:
        if wanted and not select.select([snakemake], [], [], 0)[0]:
            load(wanted.pop(0))
            continue
        message, descriptors, *_ = socket.recv_fds(snakemake, MESSAGE_BYTES, 3)
        if not message:
            sys.exit()
        request = json.loads(message)
        if not descriptors:
            wanted = [step for step in SHARED_STEPS if step in request]
            continue
        if request["step"] in SHARED_STEPS:
            load(request["step"])
        if not os.fork():
            break
        for descriptor in descriptors:
            os.close(descriptor)

    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    snakemake.close()
    reply, *streams = descriptors
    for number, stream in enumerate(streams, 1):
        os.dup2(stream, number)
        os.close(stream)
    os.set_inheritable(reply, False)
    os.write(reply, f"{os.getpid()}\n".encode())
    # It closes as the job's process ends, so the job's own workers must not keep it open.
    os.register_at_fork(after_in_child=(answer := socket.socket(fileno=reply)).close)
    return request, answer


class Server:
    """As Snakemake's process sees it."""

    def __init__(self, command: list[str]) -> None:
        self.socket, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            given, quiet = theirs.fileno(), subprocess.DEVNULL
            self.process = subprocess.Popen(command, stdin=given, stdout=quiet, stderr=quiet)
        atexit.register(self.stop)

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()

    def preload(self, steps: Iterable[str]) -> None:
        """The server imports them whenever no job is waiting."""
        with suppress(OSError):
            self.socket.send(json.dumps(sorted(set(steps))).encode())

    def run(self, request: dict[str, Any], record: Any) -> bool | None:
        """Whether the job succeeded, or None if it never began. `record` is its benchmark."""
        from snakemake.benchmark import benchmarked

        ours, theirs = socket.socketpair()
        with ours, ours.makefile("rb") as replies:
            with theirs, suppress(OSError):
                message = json.dumps(request).encode()
                socket.send_fds(self.socket, [message], [theirs.fileno(), 1, 2])
            if not (pid := replies.readline()):
                return None
            with benchmarked(int(pid), record):
                return replies.read() == SUCCESS

    def take_over(self, rule: Any, step: str) -> None:
        """Fork the rule's jobs. Its shell command stays, for a failed job's message."""
        from snakemake.exceptions import WorkflowError

        by_shell = rule.run_func

        def by_fork(*arguments: Any) -> None:
            job = inspect.signature(by_shell).bind(*arguments).arguments
            (log,) = job["log"]
            request = {
                "step": step,
                "job": shlex.split(job["params"].command)[-1],
                "log": log,
                "tmpdir": job["resources"].tmpdir,
            }
            succeeded = None if job["shadow_dir"] else self.run(request, job["bench_record"])
            if succeeded is None:
                by_shell(*arguments)
            elif not succeeded:
                raise WorkflowError(f"The job failed: see {log}.")

        rule.run_func = by_fork
