"""The demo from conda environments that are really built: gigabytes, so only on request."""

import os

import pytest

from running import SNAKEMAKE, clone, run_command
from slurm_cluster import cluster

PREFIX = os.environ.get("CYTOVI_TEST_CONDA")
CONDA = ["--sdm", "conda", "--conda-prefix", PREFIX]
pytestmark = pytest.mark.skipif(not PREFIX, reason="CYTOVI_TEST_CONDA names no folder to build in")


def assert_ran_in_two_environments(folder):
    assert (folder / "results/report.html").is_file()
    last_lines = [log.read_text().splitlines()[-1] for log in folder.glob("logs/**/*.log")]
    environments = {line.partition("(")[2].partition(")")[0] for line in last_lines}
    assert len(environments) == 2 and all(path.startswith(PREFIX) for path in environments)


def test_locally(tmp_path):
    run_command([SNAKEMAKE, "--cores", "all", *CONDA], cwd=clone(tmp_path))
    assert_ran_in_two_environments(tmp_path)


def test_under_slurm_without_a_network(tmp_path):
    folder = clone(tmp_path / "clone")
    run_command([SNAKEMAKE, "--profile", "slurm", *CONDA, "--conda-create-envs-only"], cwd=folder)
    with cluster(tmp_path / "cluster.log") as login:
        run_command([*login, f"--wdns={folder}", SNAKEMAKE, "--profile", "slurm", *CONDA])
    assert_ran_in_two_environments(folder)
