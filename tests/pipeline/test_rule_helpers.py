import json
import os
import socket
import subprocess
import sys
from types import SimpleNamespace

import pytest

from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.pipeline import recovery
from cytovi_workflow.pipeline.cli import snakemake_arguments
from cytovi_workflow.pipeline.resources import gpu_resources, needs, site_of
from running import REPOSITORY


def test_needs_follow_the_input_and_double_on_each_retry(tmp_path):
    resources = needs(1000, 5, memory_per_mb=3, minutes_per_gb=10)

    def asked(size_mb, attempt):
        files = [tmp_path / "a", tmp_path / "b"]
        for file in files:
            file.touch()
            os.truncate(file, size_mb * 500_000)
        return [resources[name](None, files, attempt) for name in ("mem_mb", "runtime")]

    assert [asked(0, 1), asked(500, 1), asked(500, 3)] == [[1000, 5], [2500, 10], [10000, 40]]


@pytest.mark.parametrize(
    ("site", "with_gpu", "without"),
    [
        ({}, {"gpu": 1}, {}),
        ({"gpu_type": "a100"}, {"gpu": 1, "gpu_model": "a100"}, {}),
        ({"gpu_request": "gres"}, {"gres": "gpu:1"}, {}),
        ({"gpu_request": "none", "gpu_partition": "gpu"}, {}, {}),
        (
            {"gpu_partition": "'gpu-short'", "slurm_partition": "'main'"},
            {"gpu": 1, "slurm_partition": "gpu-short"},
            {"slurm_partition": "main"},
        ),
    ],
)
def test_a_gpu_is_asked_for_as_the_site_says(site, with_gpu, without):
    defaults = {name: SimpleNamespace(raw=raw) for name, raw in site.items()}
    resources = gpu_resources(site_of(defaults), wanted=bool)
    for wanted, expected in ((True, with_gpu), (False, without)):
        assert {name: ask(wanted) for name, ask in resources.items() if ask(wanted)} == expected


def test_an_unknown_gpu_request_is_refused():
    with pytest.raises(WorkflowError, match="gpus, gres or none"):
        gpu_resources({"gpu_request": "yes"}, bool)


@pytest.mark.parametrize(
    ("options", "adds_cores"),
    [([], True), (["-c2"], False), (["-j", "4"], False), (["--profile=slurm"], False)],
)
def test_run_takes_all_cores_unless_told_otherwise(tmp_path, monkeypatch, options, adds_cores):
    monkeypatch.delenv("SNAKEMAKE_PROFILE", raising=False)
    assert ("all" in snakemake_arguments(tmp_path, options)) == adds_cores


def test_a_lock_is_released_only_if_its_owner_is_known_to_be_dead(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    recovery.LOCKS.mkdir(parents=True)
    with subprocess.Popen(["true"]) as ended:
        pass
    here = socket.gethostname()
    for owner, stays in [
        (None, True),
        (f"{here} {os.getpid()}", True),
        (f"not-{here} {ended.pid}", True),
        (f"{here} {ended.pid}", False),
    ]:
        if owner:
            recovery.OWNER.write_text(owner)
        recovery.release_stale_lock()
        assert recovery.LOCKS.exists() == stays


def test_numerical_libraries_get_the_job_s_threads():
    script = """
from cytovi_workflow.pipeline.launch import limit_threads
limit_threads(1)
import json, numba, threadpoolctl, torch, scipy.linalg
pools = [pool["num_threads"] for pool in threadpoolctl.threadpool_info()]
print(json.dumps([torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS, *pools]))
"""
    inherited = {f"{name}_NUM_THREADS": "2" for name in ("OMP", "MKL", "OPENBLAS", "NUMBA")}
    output = subprocess.check_output(
        [sys.executable, "-c", script], cwd=REPOSITORY / "workflow", env=os.environ | inherited
    )
    assert set(json.loads(output)) == {1}
