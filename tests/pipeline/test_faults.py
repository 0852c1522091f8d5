"""Kills and full disks: each rerun completes, with the results of an undisturbed run."""

import os
import re
import shutil
import signal
import subprocess
from importlib.metadata import version

import pandas as pd
import pytest
import yaml
from anndata import read_h5ad
from numpy.testing import assert_array_equal

from cytovi_workflow import __version__
from cytovi_workflow.config.root import load_config
from cytovi_workflow.formats.store import read_header
from cytovi_workflow.simulate.design import write_sheet
from running import run_workflow, workflow_command
from small_cohort import SPECIMENS, checksums, wait_for, write_small_cohort

TARGETS = ["results/export", "results/provenance"]


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    folder = write_small_cohort(tmp_path_factory.mktemp("undisturbed"), export=True)
    inputs = {path: path.stat().st_mtime_ns for path in (folder / "fcs").iterdir()}
    run_workflow(folder, *TARGETS)
    assert inputs == {path: path.stat().st_mtime_ns for path in (folder / "fcs").iterdir()}
    return folder


def assert_same_results(folder, expected):
    assert checksums(folder / "fcs") == checksums(expected / "fcs")
    exported = checksums(folder / "results/export", "*.fcs")
    assert len(exported) == 3 and exported == checksums(expected / "results/export", "*.fcs")
    for file in (expected / "results/samples").iterdir():
        ours, theirs = read_h5ad(folder / "results/samples" / file.name), read_h5ad(file)
        assert ours.obs.equals(theirs.obs)
        assert_array_equal(ours.obsm["X_CytoVI"], theirs.obsm["X_CytoVI"])
    assert not list(folder.rglob(".partial-*"))


def test_runs_killed_during_ingest_training_and_export(tmp_path, undisturbed):
    folder = write_small_cohort(tmp_path, export=True)
    for log, staging, output in [
        ("ingest/1.log", "work/ingested", "work/ingested/1.json"),
        ("train.log", "", "model"),
        ("export.log", "", "export"),
    ]:
        run = subprocess.Popen(workflow_command(folder, *TARGETS), start_new_session=True)
        log, staging = folder / "logs" / log, folder / "results" / staging
        wait_for(lambda: log.exists() and list(staging.glob(".partial-*")), run)  # noqa: B023
        os.killpg(run.pid, signal.SIGKILL)
        run.wait()
        assert not (folder / "results" / output).exists()
        assert list((folder / ".snakemake/locks").iterdir())
    run_workflow(folder, *TARGETS)
    assert_same_results(folder, undisturbed)


@pytest.mark.skipif(os.geteuid() != 0, reason="mounts a small disk")
def test_a_disk_that_fills_during_a_write(tmp_path, undisturbed):
    folder = shutil.copytree(undisturbed, tmp_path / "analysis")
    for written in ("results/work/events", "results/samples"):
        # Only this run sees the small disk, which holds some of the files but not all.
        # Snakemake removes empty folders, and could not remove this one: hence .keep.
        size = sum(file.stat().st_size for file in (undisturbed / written).iterdir()) * 3 // 4
        (folder / written).mkdir(exist_ok=True)
        mount = f'mount -t tmpfs -o size={size} tmpfs "$0" && touch "$0/.keep" && exec "$@"'
        command = ["unshare", "--mount", "sh", "-c", mount, folder / written]
        command += workflow_command(
            folder, "--forcerun", "ingest" if "events" in written else "apply", "--", *TARGETS
        )
        run = subprocess.run(command, capture_output=True, text=True)
        assert run.returncode == 1
        assert "No space left on device. Make room" in "".join(run.stderr.splitlines()[-12:])
    run_workflow(folder, *TARGETS)
    assert_same_results(folder, undisturbed)


def test_a_second_run_does_nothing(undisturbed):
    assert "Nothing to be done" in run_workflow(undisturbed, *TARGETS).stdout


def test_adding_a_sample_ingests_only_it(tmp_path, undisturbed):
    folder = shutil.copytree(undisturbed, tmp_path / "analysis")
    stores = folder / "results/work/events"
    before = {path: path.stat().st_mtime_ns for path in stores.iterdir()}
    write_sheet(folder / "samples.tsv", SPECIMENS[::-1], "fcs")
    run_workflow(folder, "results/work/subsample.h5ad")
    assert before == {path: path.stat().st_mtime_ns for path in before}
    assert read_h5ad(folder / "results/work/subsample.h5ad").obs["sample"].nunique() == 4


def test_sorting_the_sheet_reruns_nothing_but_its_checksum(tmp_path, undisturbed):
    folder = shutil.copytree(undisturbed, tmp_path / "analysis")
    write_sheet(folder / "samples.tsv", SPECIMENS[2::-1], "fcs")
    plan = run_workflow(folder, "--dry-run", *TARGETS).stdout
    assert re.findall(r"^rule (\w+):", plan, re.MULTILINE) == ["provenance"]


def test_an_older_file_in_a_sample_s_place_and_a_run_that_then_fails(
    tmp_path, undisturbed, monkeypatch
):
    folder = shutil.copytree(undisturbed, tmp_path / "analysis")
    (folder / "results/export/analysis.wsp").write_text("gates")
    replaced = shutil.copy(folder / "fcs/D04_P1.fcs", folder / "fcs/D01_P1.fcs")
    os.utime(replaced, (1, 1))
    write_sheet(folder / "samples.tsv", SPECIMENS[:2], "fcs")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")

    failed = run_workflow(folder, *TARGETS, "--config", "training={device: cuda}", check=False)
    assert failed.returncode == 1 and "Traceback" not in failed.stdout
    ingested = read_header(folder / "results/work/events/D01_P1.h5").sha256
    assert ingested == checksums(folder / "fcs")["D04_P1.fcs"]
    assert not list(folder.glob("results/samples/*"))
    assert list(checksums(folder / "results/export", "[!.]*")) == ["analysis.wsp"]


def test_provenance_has_the_config_the_versions_and_the_checksums(undisturbed):
    record = undisturbed / "results/provenance"
    config = yaml.safe_load((record / "config.yaml").read_text())
    assert load_config(config) == load_config(
        yaml.safe_load((undisturbed / "config.yaml").read_text())
    )
    assert config["seed"] == 0 and config["model"]["hidden"] == 128
    inputs = pd.read_csv(record / "inputs.tsv", sep="\t", index_col="file")["sha256"]
    assert len(inputs) == 4 and inputs.to_dict().items() <= checksums(undisturbed).items()
    software = pd.read_csv(record / "software.tsv", sep="\t", index_col="name")["version"]
    assert software["scvi-tools"] == version("scvi-tools")
    assert software["cytovi-workflow"].startswith(f"{__version__}+")
    assert f"torch {version('torch')}" in (undisturbed / "logs/train.log").read_text()


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("config.yaml", "samples: samples.tsv\nsed: 1", "did you mean 'seed'"),
        ("config.yaml", "samples: samples.tsv\nseed: 1\nseed: 2", "'seed' twice"),
        ("config.yaml", "samples: 010", "Cannot read 010"),
        ("config.yaml", "samples: gone.tsv", "gone.tsv"),
        ("config.yaml", "samples: samples.tsv\nmarkers: samples.tsv", "has no column"),
        ("fcs/D01_P1.fcs", "not a cytometry file", "D01_P1"),
    ],
)
def test_a_user_s_mistake_is_one_message_at_the_end(tmp_path, file, text, message):
    folder = write_small_cohort(tmp_path)
    (folder / file).write_text(text)
    run = run_workflow(folder, "results/qc", check=False)
    assert run.returncode == 1 and message in run.stdout.rpartition("Error: ")[2]
    assert "Traceback" not in run.stdout and ", line " not in run.stdout
