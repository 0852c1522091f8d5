"""The shipped profile on a real Slurm."""

import csv
import re
import signal
import subprocess
import sys

import psutil
import pytest

from cytovi_workflow.model.optimise import CHECKPOINT_SECONDS
from cytovi_workflow.simulate.design import crossed_design, write_sheet
from running import REPOSITORY, SNAKEMAKE, clone, run_command
from slurm_cluster import cluster
from small_cohort import wait_for, write_small_cohort


def accounts(login):
    fields = "Account,Comment,Partition,AllocTRES,AllocCPUS,State"
    command = [*login, "sacct", "--allocations", "--parsable2", f"--format={fields}"]
    return list(
        csv.DictReader(subprocess.check_output(command, text=True).splitlines(), delimiter="|")
    )


@pytest.fixture(scope="module")
def demo_on_slurm(tmp_path_factory):
    folder = clone(tmp_path_factory.mktemp("clone"))
    with cluster(folder / "cluster.log") as login:
        command = [*login, f"--wdns={folder}", SNAKEMAKE, "--profile", "slurm"]
        run_command(command, timeout=1500)
        again = run_command(command, timeout=300)
        return folder, accounts(login), again.stdout


def test_the_demo_completes_and_a_second_run_does_nothing(demo_on_slurm):
    folder, jobs, second_run = demo_on_slurm
    assert (folder / "results/report.html").is_file()
    assert len(list(folder.glob("results/samples/*.h5ad"))) == 24
    assert {job["State"] for job in jobs} == {"COMPLETED"}
    assert "Nothing to be done" in second_run


def test_only_gpu_rules_get_a_gpu_and_its_partition(demo_on_slurm):
    _, jobs, _ = demo_on_slurm
    placed = {job["Comment"]: (job["Partition"], "gres/gpu=1" in job["AllocTRES"]) for job in jobs}
    assert placed["rule_train"] == placed["rule_apply"] == ("gpu", True)
    assert placed["rule_merge"] == placed["rule_embed"] == placed["rule_report"] == ("cpu", False)
    assert set(placed.values()) == {("gpu", True), ("cpu", False)}


def test_all_samples_are_ingested_by_one_submission(demo_on_slurm):
    _, jobs, _ = demo_on_slurm
    assert len([job for job in jobs if "ingest" in job["Comment"]]) == 1


def test_threads_match_the_allocation(demo_on_slurm):
    folder, jobs, _ = demo_on_slurm
    cores = {job["Comment"]: job["AllocCPUS"] for job in jobs}
    for rule in ("train", "embed", "apply", "report"):
        log = (folder / f"logs/{rule}.log").read_text()
        assert f"Threads: {cores[f'rule_{rule}']}." in log


def run_with_profile(folder, edits, target):
    """The command that runs an analysis with its own, edited copy of the profile."""
    profile = (REPOSITORY / "profiles/slurm/config.yaml").read_text()
    for shipped, ours in edits.items():
        assert shipped in profile
        profile = profile.replace(shipped, ours)
    (folder / "slurm").mkdir()
    (folder / "slurm/config.yaml").write_text(profile)
    python = ["env", f"PYTHONPATH={REPOSITORY / 'workflow'}", sys.executable]
    return [*python, "-m", "cytovi_workflow", "run", folder, target, "--profile", "slurm"]


def test_a_site_without_gpus_and_an_account_that_looks_like_a_number(tmp_path):
    folder = write_small_cohort(tmp_path / "analysis")
    edits = {"# slurm_account": "slurm_account", "my_account": "0042"}
    edits |= {"gpu_request: gpus": "gpu_request: none"}
    command = run_with_profile(folder, edits, "results/model")
    with cluster(tmp_path / "cluster.log") as login:
        run_command([*login, *command], timeout=600)
        jobs = accounts(login)
    placed = {(job["Account"], job["Partition"], "gpu" in job["AllocTRES"]) for job in jobs}
    assert placed == {("0042", "cpu", False)}
    assert "using the CPU" in (folder / "logs/train.log").read_text()


def test_another_site_and_a_training_that_is_pre_empted_then_killed(tmp_path):
    """No accounting, --gres and other partitions, each set by its line of the profile."""
    folder = write_small_cohort(tmp_path / "analysis", training={"steps": 3000})
    edits = {
        "# slurm_partition: \"'compute'\"": "slurm_partition: \"'batch'\"",
        "gpu_request: gpus": "gpu_request: gres",
        "# gpu_type: a100": "gpu_type: mock",
        "# slurm-status-command": "slurm-status-command",
    }
    command = run_with_profile(folder, edits, "results/model")
    log, output = folder / "logs/train.log", tmp_path / "run.log"

    def has_logged(text):
        return log.exists() and text in log.read_text()

    def trainer():
        (process,) = (
            child
            for child in psutil.Process().children(recursive=True)
            if child.name().startswith("python") and child.cmdline()[-1:] == ["logs/train.log"]
        )
        return process

    with cluster(tmp_path / "cluster.log", accounting=False) as login, output.open("w") as stream:

        def slurm(*command):
            return subprocess.check_output([*login, *command], text=True)

        run = subprocess.Popen([*login, *command], stdout=stream, stderr=stream)
        wait_for(lambda: has_logged("Step"), run)
        # A pause brings the first checkpoint due, however fast the machine is.
        paused = trainer()
        paused.suspend()
        with pytest.raises(subprocess.TimeoutExpired):
            run.wait(CHECKPOINT_SECONDS)
        paused.resume()
        wait_for((folder / "results/work/training.checkpoint").exists, run)
        paused.suspend()
        slurm("scontrol", "requeue", slurm("squeue", "--noheader", "--format=%i").strip())
        wait_for(lambda: has_logged("Resuming"), run)
        trainer().send_signal(signal.SIGKILL)
        assert run.wait(900) == 0, output.read_text()[-5000:]
        jobs = slurm("scontrol", "--oneliner", "show", "jobs").splitlines()

    assert has_logged("Resuming") and (folder / "results/model").is_dir()
    jobs = [dict(re.findall(r"(\w+)=(\S*)", job)) for job in jobs]
    killed, retried = (job for job in jobs if job["Comment"] == "rule_train")
    assert (killed["Restarts"], retried["JobState"]) == ("1", "COMPLETED")
    assert (retried["Partition"], retried["TresPerNode"]) == ("gpu", "gres:gpu:mock:1")
    memory = [int(job["MinMemoryNode"].removesuffix("M")) for job in (killed, retried)]
    assert memory[1] == pytest.approx(2 * memory[0], abs=1)
    assert (killed["TimeLimit"], retried["TimeLimit"]) == ("00:30:00", "01:00:00")
    others = [job for job in jobs if job["Comment"] != "rule_train"]
    assert {(job["Partition"], job.get("TresPerNode")) for job in others} == {("batch", None)}


def test_500_samples_make_tens_of_submissions(tmp_path):
    folder = clone(tmp_path)
    write_sheet(folder / "config/samples.tsv", crossed_design(250, 10, 2), "../simulated/many")
    plan = run_command([SNAKEMAKE, "--profile", "slurm", "--dry-run"], cwd=folder).stdout
    single = len(re.findall(r"^rule ", plan, re.MULTILINE))
    assert plan.count("rule ingest:") == 1 and 10 < single < 40
