"""The shipped profile on a real Slurm."""

import csv
import re
import subprocess
import sys

import psutil
import pytest

from cytovi_workflow.core.errors import UNUSED_GPU
from cytovi_workflow.model.optimise import CHECKPOINT_SECONDS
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
        partly = run_command([*command, "--dry-run", "--forcerun", "annotate", "qc"])
        return folder, accounts(login), again.stdout + partly.stdout


def test_the_demo_completes_and_a_second_run_does_nothing(demo_on_slurm):
    folder, jobs, later_runs = demo_on_slurm
    assert (folder / "results/report.html").is_file()
    assert len(list(folder.glob("results/samples/*.h5ad"))) == 24
    assert {job["State"] for job in jobs} == {"COMPLETED"}
    assert "Nothing to be done" in later_runs


def test_a_rerun_of_a_part_is_one_submission(demo_on_slurm):
    *_, later_runs = demo_on_slurm
    assert later_runs.count("Group job") == 1 and "rule report:" in later_runs


def test_five_submissions_at_most_of_which_only_training_gets_a_gpu(demo_on_slurm):
    _, jobs, _ = demo_on_slurm
    placed = {job["Comment"]: (job["Partition"], "gres/gpu=1" in job["AllocTRES"]) for job in jobs}
    assert len(jobs) <= 5
    assert placed["rule_train"] == placed["rule_benchmark_imputation"] == ("gpu", True)
    assert placed["rule_simulate_to_merge"] == placed["rule_embed_to_report"] == ("cpu", False)


def test_threads_keep_to_the_allocation(demo_on_slurm):
    folder, jobs, _ = demo_on_slurm
    cores = {job["Comment"]: job["AllocCPUS"] for job in jobs}
    for log, submission in (("train", "train"), ("ingest/1", "simulate_to_merge")):
        text = (folder / f"logs/{log}.log").read_text()
        assert f"Threads: {cores[f'rule_{submission}']}." in text


def with_profile(folder, edits, command, *options):
    """The command for an analysis with its own, edited copy of the profile."""
    profile = (REPOSITORY / "profiles/slurm/config.yaml").read_text()
    for shipped, ours in edits.items():
        assert shipped in profile
        profile = profile.replace(shipped, ours)
    (folder / "slurm").mkdir(exist_ok=True)
    (folder / "slurm/config.yaml").write_text(profile)
    python = ["env", f"PYTHONPATH={REPOSITORY / 'workflow'}", sys.executable]
    return [*python, "-m", "cytovi_workflow", command, folder, *options, "--profile", "slurm"]


def test_a_site_without_gpus_that_counts_memory_by_cpu_and_a_cancelled_job(tmp_path):
    """Its account looks like a number. What had finished before the cancelling is kept."""
    folder = write_small_cohort(tmp_path / "analysis")
    edits = {"# slurm_account": "slurm_account", "my_account": "0042"}
    edits |= {"gpu_request: gpus": "gpu_request: none\n  mem_mb_per_cpu: 200"}
    command = with_profile(folder, edits, "run", "results/model")
    with cluster(tmp_path / "cluster.log") as login:
        run = subprocess.Popen([*login, *command])
        wait_for((folder / "logs/merge.log").exists, run)
        ingested = (folder / "logs/ingest/1.log").read_text()
        run_command([*login, "scancel", "1"])
        assert run.wait(600) == 0
        jobs = accounts(login)
    assert [job["State"] for job in jobs] == ["CANCELLED by 0", "COMPLETED", "COMPLETED"]
    assert (folder / "logs/ingest/1.log").read_text() == ingested
    first, second, training = (int(re.search(r"mem=(\d+)M", job["AllocTRES"])[1]) for job in jobs)
    assert second == pytest.approx(2 * first, rel=0.01) and min(first, training) >= 3000
    placed = {(job["Account"], job["Partition"], "gpu" in job["AllocTRES"]) for job in jobs}
    assert placed == {("0042", "cpu", False)}
    assert "using the CPU" in (folder / "logs/train.log").read_text()


def test_doctor_names_the_lines_to_change_and_a_gpu_that_does_not_work(tmp_path):
    with cluster(tmp_path / "cluster.log") as login:

        def doctor(edits):
            run = run_command([*login, *with_profile(tmp_path, edits, "doctor")], check=False)
            assert run.returncode == 1
            return run.stdout

        wrong = doctor({"# slurm_account": "slurm_account", "partition: gpu": "partition: accel"})
        assert not accounts(login)
        shipped = doctor({})
    assert "slurm_account in the profile to one of '0042'" in wrong and "gpu_partition" in wrong
    assert "loads the libraries" in shipped and "The CPU trains at" in shipped
    # The cluster's GPU is a mock.
    assert re.findall("FAILED +(.*)", shipped) == ["The job's GPU cannot be used."]


def test_another_site_and_a_training_that_is_pre_empted_then_cancelled(tmp_path):
    """An account without accounting, --gres and other partitions."""
    folder = write_small_cohort(tmp_path / "analysis", training={"steps": 3000})
    edits = {
        "# slurm_partition: \"'compute'\"": "slurm_partition: \"'batch'\"",
        "gpu_request: gpus": "gpu_request: gres",
        "# gpu_type: a100": "gpu_type: mock",
        "# slurm_account": "slurm_account",
    }
    command = with_profile(folder, edits, "run", "results/model")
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
        trainer().suspend()
        slurm("scancel", slurm("squeue", "--noheader", "--format=%i").strip())
        assert run.wait(900) == 0, output.read_text()[-5000:]
        jobs = slurm("scontrol", "--oneliner", "show", "jobs").splitlines()

    assert has_logged("Resuming") and (folder / "results/model").is_dir()
    assert UNUSED_GPU in output.read_text()
    jobs = [dict(re.findall(r"(\w+)=(\S*)", job)) for job in jobs]
    killed, retried = (job for job in jobs if job["Comment"] == "rule_train")
    assert (killed["Restarts"], retried["JobState"]) == ("1", "COMPLETED")
    assert {job["Account"] for job in jobs} == {"my_account"}
    assert (retried["Partition"], retried["TresPerNode"]) == ("gpu", "gres:gpu:mock:1")
    memory = [int(job["MinMemoryNode"].removesuffix("M")) for job in (killed, retried)]
    assert memory[1] == pytest.approx(2 * memory[0], abs=1)
    assert (killed["TimeLimit"], retried["TimeLimit"]) == ("00:30:00", "01:00:00")
    others = [job for job in jobs if job["Comment"] != "rule_train"]
    assert {(job["Partition"], job.get("TresPerNode")) for job in others} == {("batch", None)}
