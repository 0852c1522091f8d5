"""The server that forks a local run's jobs."""

import json
import os
import subprocess
import sys
import threading
import time

import psutil
import pytest
from snakemake.benchmark import BenchmarkRecord

from cytovi_workflow.pipeline.forking import Server
from cytovi_workflow.pipeline.rules import LAUNCH
from running import REPOSITORY

STEP = """
import json, os, pathlib, time
import numpy, threadpoolctl

def run(told: pathlib.Path, action: str) -> None:
    if action == "fail":
        raise ValueError("planted")
    if action == "wait":
        time.sleep(60)
    ballast = numpy.ones(25_000_000)
    pools = {pool["num_threads"] for pool in threadpoolctl.threadpool_info()}
    told.write_text(json.dumps([sorted(pools), os.getppid()]))
    time.sleep(0.7)
"""


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Its `ingest` is the step above."""
    monkeypatch.chdir(tmp_path)
    script = f"""
import runpy, sys, types, os
os.environ["OPENBLAS_NUM_THREADS"] = "1"
step = sys.modules["cytovi_workflow.pipeline.steps.ingest"] = types.ModuleType("ingest")
exec({STEP!r}, vars(step))
runpy.run_path({LAUNCH[-1]!r}, run_name="__main__")
"""
    started = Server([sys.executable, "-c", script])
    yield started
    started.stop()


def submit(server, action, threads=1, record=None):
    job = {"step": "ingest", "arguments": {"action": action}, "outputs": {"told": "told.json"}}
    with open("job.json", "w") as file:  # noqa: PTH123
        json.dump(job | {"inputs": [], "results": "results", "threads": threads}, file)
    return server.run({"step": "ingest", "job": "job.json", "log": "log", "tmpdir": "."}, record)


def test_a_fork_has_its_own_threads_log_and_benchmark(server, tmp_path):
    assert submit(server, "fail") is False
    assert "ValueError: planted" in (tmp_path / "log").read_text()
    for threads in (2, 1):
        assert submit(server, "work", threads, record := BenchmarkRecord())
        assert json.loads((tmp_path / "told.json").read_text()) == [[threads], server.process.pid]
        assert f"Threads: {threads}." in (tmp_path / "log").read_text()
        assert record.max_rss > 190


def test_a_killed_job_fails_alone_and_a_dead_server_takes_no_job(server):
    def kill_the_job():
        while not (jobs := psutil.Process(server.process.pid).children()):
            time.sleep(0.05)
        time.sleep(0.3)
        jobs[0].kill()

    threading.Thread(target=kill_the_job, daemon=True).start()
    assert submit(server, "wait") is False
    assert submit(server, "work")
    server.stop()
    assert submit(server, "work") is None


def test_the_server_ends_when_snakemake_is_gone(server):
    server.socket.close()
    server.process.wait(60)
    assert submit(server, "work") is None


def test_what_the_server_imports_is_safe_to_fork():
    script = """
import sys, threading
from cytovi_workflow.pipeline import forking, launch
import matplotlib
look = repr(matplotlib.rcParams)
for step in forking.SHARED_STEPS:
    launch.import_step(step, *forking.LATE_IMPORTS.get(step, []))
assert not {"torch", "jax", "pynndescent", "scanpy"} & set(sys.modules)
assert threading.active_count() == 1 and look == repr(matplotlib.rcParams)
"""
    environment = os.environ | {"PYTHONPATH": str(REPOSITORY / "workflow")}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)
