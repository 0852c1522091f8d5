"""A real Slurm on this machine, for as long as a test needs it."""

import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

START = Path(__file__).parent / "pipeline/cluster/start.sh"
NAMESPACES = ["--net", "--mount", "--pid", "--uts"]


@contextmanager
def cluster(log, accounting=True):
    """Yields the words to put before a command, for it to run on the cluster's login node."""
    if os.geteuid() or not all(map(shutil.which, ["slurmctld", "slurmdbd", "mariadbd", "munged"])):
        pytest.skip("needs root and the Slurm packages that .ci/run installs")
    command = ["unshare", *NAMESPACES, "--mount-proc", "--kill-child", "bash", START]
    with (
        log.open("w") as errors,
        subprocess.Popen(
            [*command, "accounting" if accounting else "no-accounting"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
        ) as outer,
    ):
        assert outer.stdout.readline() == b"ready\n", log.read_text()[-3000:]
        (first,) = psutil.Process(outer.pid).children()
        yield ["nsenter", f"--target={first.pid}", *NAMESPACES]
