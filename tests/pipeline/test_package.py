"""The workflow away from its checkout: installed, and as a Snakemake module."""

import os
import subprocess
import sys
import sysconfig
import venv

import pytest
import yaml
from anndata import read_h5ad

from running import REPOSITORY, SNAKEMAKE, run_command
from small_cohort import checksums, write_small_cohort

OUTSIDE = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """A new environment with only the wheel, which borrows its dependencies from ours."""
    home = tmp_path_factory.mktemp("installed")
    run_command(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", home], cwd=REPOSITORY
    )
    venv.create(home / "env", symlinks=True)
    pip = [sys.executable, "-m", "pip", "--python", home / "env/bin/python"]
    run_command([*pip, "install", "--no-deps", "--no-index", *home.glob("*.whl")], env=OUTSIDE)
    (packages,) = home.glob("env/lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    return home / "env"


def test_two_analyses_from_init_run_side_by_side(tmp_path, installed):
    command = installed / "bin/cytovi-workflow"
    fcs = write_small_cohort(tmp_path / "instrument") / "fcs"
    untouched = checksums(fcs), checksums(installed)
    for name in ("first", "second one"):
        run_command([command, "init", name, "--fcs", fcs], cwd=tmp_path, env=OUTSIDE)
    assert yaml.safe_load((tmp_path / "first/slurm/config.yaml").read_text())["executor"] == "slurm"

    options = ["results/provenance", "--config", "seed=7"]
    with subprocess.Popen(
        [command, "run", "second one", *options], cwd=tmp_path, env=OUTSIDE
    ) as second:
        short = ["--config", "training={steps: 200}"]
        run_command([command, "run", "first", *short], cwd=tmp_path, env=OUTSIDE)
    assert second.returncode == 0

    assert read_h5ad(tmp_path / "first/results/cohort.h5ad").obs["sample"].nunique() == 4
    assert (tmp_path / "first/results/report.html").is_file()
    assert str(installed) in (tmp_path / "first/logs/train.log").read_text()
    for name, seed in (("first", 0), ("second one", 7)):
        config = (tmp_path / name / "results/provenance/config.yaml").read_text()
        assert yaml.safe_load(config)["seed"] == seed
    assert untouched == (checksums(fcs), checksums(installed))
    assert {path.name for path in tmp_path.iterdir()} == {"instrument", "first", "second one"}


def test_the_command_explains_a_missing_config(tmp_path, installed):
    run = run_command([installed / "bin/cytovi-workflow", "run", tmp_path], check=False)
    assert run.returncode == 1 and run.stdout.startswith("Error: There is no config.yaml")


def test_two_modules_in_one_workflow(tmp_path):
    write_small_cohort(tmp_path)
    modules = [
        f"""
module {name}:
    snakefile: {str(REPOSITORY / "Snakefile")!r}
    config: {{"samples": "samples.tsv", "seed": {seed}, "training": {{"steps": 200}}}}
    pathvars:
        results="{name}/results",
        logs="{name}/logs",

use rule * from {name} as {name}_*
"""
        for seed, name in enumerate(["one", "two"])
    ]
    (tmp_path / "Snakefile").write_text("".join(modules) + "onstart:\n    one.onstart()\n")
    targets = ["one/results/provenance", "two/results/provenance"]
    run_command([SNAKEMAKE, "--cores", "2", *targets], cwd=tmp_path)
    configs = [yaml.safe_load((tmp_path / path / "config.yaml").read_text()) for path in targets]
    assert [config["seed"] for config in configs] == [0, 1]

    plan = run_command(
        [SNAKEMAKE, "-n", "--profile", REPOSITORY / "slurm", "two_all"], cwd=tmp_path
    )
    training = plan.stdout.partition("rule two_train:")[2].partition("\n\n")[0]
    assert "gpu=1" in training and "slurm_partition=gpu" in training
    assert "two/results/report.html" in plan.stdout and "one/results" not in plan.stdout
    assert not (tmp_path / "results").exists()

    (tmp_path / "fcs/D01_P1.fcs").write_text("not a cytometry file")
    refused = run_command([SNAKEMAKE, "--cores", "1", "one_all"], check=False, cwd=tmp_path)
    assert "Preflight found" in refused.stdout and "rule one_ingest" not in refused.stdout
