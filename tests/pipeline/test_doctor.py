import sys

import pytest

from cytovi_workflow.pipeline import doctor
from cytovi_workflow.pipeline.trial import Fit, Trial
from running import run_command

SINFO = "cpu*|(null)\ngpu|gpu:a100:4(S:0-1),shard:8\ngpu|gpu:v100:2\nplain|gpu:1\n"


def failures(checks):
    return " ".join(f"{check.finding} {check.remedy}" for check in checks if check.remedy)


@pytest.mark.parametrize(
    ("site", "sinfo", "told"),
    [
        ({"gpu_partition": "gpu", "gpu_type": "v100"}, SINFO, ""),
        ({"gpu_partition": "gpu,plain", "slurm_partition": "cpu"}, SINFO, ""),
        ({"gpu_partition": "gone", "gpu_request": "none"}, SINFO, ""),
        (
            {"gpu_partition": "accel"},
            SINFO,
            "gpu_partition in the profile to one of 'gpu', 'plain'",
        ),
        ({}, SINFO, "with a GPU cannot go to 'cpu'"),
        ({"gpu_partition": "gpu", "slurm_partition": "main"}, SINFO, "Set slurm_partition"),
        ({"gpu_partition": "gpu", "gpu_type": "h100"}, SINFO, "one of 'a100', 'v100'"),
        ({"gpu_partition": "plain", "gpu_type": "h100"}, SINFO, "gpu_type from the profile."),
        ({"gpu_partition": "gpu"}, "cpu*|(null)", "gpu_request: none"),
        ({"gpu_request": "none"}, "cpu|(null)", "have no default partition"),
    ],
)
def test_a_profile_is_held_against_the_partitions(site, sinfo, told):
    found = failures(doctor.check_partitions(site, sinfo))
    assert told in found and bool(found) == bool(told)


@pytest.mark.parametrize(
    ("elbo", "agreement", "agrees"),
    [(30.6, 0.998, True), (7, 0.995, False), (30, 0.5, False), (float("nan"), 0.998, False)],
)
def test_the_gpu_must_give_the_cpu_s_result_and_both_speeds_are_told(elbo, agreement, agrees):
    fits = {"cpu": Fit(steps_per_second=200, elbo=30), "gpu": Fit(steps_per_second=500, elbo=elbo)}
    trial = Trial(**fits, fault="", is_at_hand=True, card="A100", agreement=agreement)
    checks = list(doctor.check_trial(Trial.model_validate_json(trial.model_dump_json()), True))
    assert ("device: cpu" in failures(checks)) != agrees
    assert "200 steps" in checks[0].finding and "500 steps a second, 2.5 times" in checks[1].finding


def test_a_library_of_the_wrong_version_is_named(monkeypatch):
    monkeypatch.setattr(doctor.metadata, "requires", lambda name: ["numpy<1", "gone", "pandas"])
    found = failures(doctor.check_install(uses_conda=False))
    assert "numpy<1 (found: 2." in found and "gone (found: none)" in found and "pandas" not in found


def test_without_a_cluster(tmp_path):
    command = [sys.executable, "-m", "cytovi_workflow", "doctor", tmp_path]
    output = run_command(command).stdout
    assert "loads the libraries" in output and "The CPU trains at" in output
    assert not list(tmp_path.glob(".snakemake/doctor*"))
