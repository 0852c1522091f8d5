"""How jobs are shared out between submissions. No cluster is needed."""

import asyncio
import re
from graphlib import TopologicalSorter

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from cytovi_workflow.pipeline import slurm
from cytovi_workflow.pipeline.sharing import Need, Task, share_out, together
from cytovi_workflow.pipeline.submissions import with_site_sizes
from cytovi_workflow.simulate.design import crossed_design, write_sheet
from running import REPOSITORY, SNAKEMAKE, clone, run_command
from small_cohort import write_small_cohort


def longest_path(after):
    """Raises on a cycle."""
    length = {}
    for node in TopologicalSorter(after).static_order():
        length[node] = 1 + max((length[before] for before in after[node]), default=0)
    return max(length.values())


class DryRun:
    """Submissions, read from what Snakemake prints of them and of their jobs' files."""

    def __init__(self, folder, *options):
        command = [SNAKEMAKE, "--dry-run", "--profile", REPOSITORY / "slurm", *options]
        self.text = run_command(command, cwd=folder).stdout
        blocks = re.findall(r"Group job .*\n(?:(?: .*)?\n)+", self.text)

        def files(side):
            lines = (re.findall(rf"^ +{side}: (.*)", block, re.MULTILINE) for block in blocks)
            return [{file for line in own for file in line.split(", ")} for own in lines]

        inputs, outputs = files("input"), files("output")
        self.rules = [re.findall(r"^ +(?:local)?rule (\w+):", x, re.MULTILINE) for x in blocks]
        self.with_gpu = [own for own, x in zip(self.rules, blocks, strict=True) if "gpu=1" in x]
        self.alone = re.findall(r"^(?:local)?rule (\w+):", self.text, re.MULTILINE)
        self.path = longest_path(
            {
                one: {other for other, made in enumerate(outputs) if other != one and made & read}
                for one, read in enumerate(inputs)
            }
        )


def test_the_demo_waits_three_times_and_holds_a_gpu_only_to_train(tmp_path):
    plan = DryRun(clone(tmp_path))
    assert (plan.path, plan.alone) == (3, ["all"]) and len(plan.rules) <= 5
    assert all(
        f"Group job {name} " in plan.text for name in ("simulate_to_merge", "embed_to_report")
    )
    assert sorted(plan.with_gpu) == [["benchmark_imputation"], ["train"]]


def test_a_large_cohort_with_many_analyses_waits_five_times_at_most(tmp_path):
    folder = clone(tmp_path)
    write_sheet(folder / "config/samples.tsv", crossed_design(500, 10, 2), "../simulated/many")
    config = yaml.safe_load((folder / "config/config.yaml").read_text())
    config["comparisons"] = dict.fromkeys("abcdefghijkl", config["comparisons"]["disease"])
    config["benchmark"] = {"seeds": 3, "robustness": {"studies": ["noise", "model_size"]}}
    config["export"] = {}
    (folder / "config/config.yaml").write_text(yaml.safe_dump(config))
    plan = DryRun(folder)
    assert plan.path <= 5 and plan.alone == ["all"] and len(plan.rules) < 60
    assert plan.with_gpu.count(["benchmark_robustness"]) == 2


@pytest.mark.parametrize("recipe", ["clinical", "technologies", "trajectory"])
def test_the_recipes_wait_five_times_at_most(tmp_path, recipe):
    plan = DryRun(clone(tmp_path), "--configfile", f"config/{recipe}.yaml")
    assert plan.path <= 5 and plan.alone == ["all"]


def test_mapping_waits_twice_and_needs_no_gpu(tmp_path, demo):
    options = ["--configfile", "config/reference.yaml"]
    plan = DryRun(clone(tmp_path), *options, "--config", f"reference={demo}/results/reference")
    assert (plan.path, plan.alone, plan.with_gpu) == (2, ["all"], [])


def test_a_module_with_one_panel_beside_another_rule_and_for_older_gpus(tmp_path):
    write_small_cohort(tmp_path)
    (tmp_path / "Snakefile").write_text(f"""
rule mine:
    input: "results/report.html"
    output: "copy.html"
    shell: "cp {{input}} {{output}}"

module cyto:
    snakefile: {str(REPOSITORY / "Snakefile")!r}
    config: {{"samples": "samples.tsv"}}

use rule * from cyto as cyto_*

print("environment of train:", rules.cyto_train.rule.conda_env)
""")
    plan = DryRun(tmp_path, "mine", "--default-resources", "gpu_environment=older")
    assert (plan.path, plan.alone, plan.with_gpu) == (3, ["mine"], [["cyto_train"]])
    assert "environment of train: ../../envs/model-older-gpus.yaml" in plan.text


@settings(derandomize=True, deadline=None)
@given(st.data())
def test_any_jobs_are_shared_out_once_by_kind_and_without_a_cycle(data):
    tasks = {}
    for job in range(data.draw(st.integers(1, 14))):
        tasks[job] = Task(
            data.draw(st.frozensets(st.sampled_from(list(tasks)))) if tasks else frozenset(),
            data.draw(st.sampled_from([None, "cpu", "cpu", "large"])),
            data.draw(st.integers(0, 4)),
            Need(1, 1, data.draw(st.sampled_from([5, 500]))),
            data.draw(st.booleans()),
        )
    submissions = share_out(tasks, 4)
    assert sorted(job for jobs in submissions for job in jobs) == list(tasks)
    for jobs in submissions:
        kinds = {tasks[job].kind for job in jobs}
        assert len(kinds) == 1 and (len(jobs) == 1 or kinds != {None})
        assert not any(tasks[x].is_last for job in jobs for x in tasks[job].after & set(jobs))
    place = {job: number for number, jobs in enumerate(submissions) for job in jobs}
    after = {
        number: {place[before] for job in jobs for before in tasks[job].after} - {number}
        for number, jobs in enumerate(submissions)
    }
    assert longest_path(after) <= len(submissions)


def test_long_rules_are_spread_while_the_path_has_room():
    def chain(*long):
        tasks, before = {}, frozenset()
        for rule in range(9):
            own = [(rule, share) for share in range(8)]
            minutes = 100 if rule in long else 5
            tasks |= dict.fromkeys(own, Task(before, "cpu", rule, Need(1, 1, minutes)))
            before = frozenset(own)
        return sorted(map(len, share_out(tasks, 4)))

    assert chain() == [72]
    assert chain(4) == [1] * 8 + [32, 32]
    assert chain(1, 3, 5) == [1] * 16 + [8, 8, 40]


def test_a_submission_asks_for_its_widest_level_and_for_the_time_of_all():
    wide = [Need(1, 1000 * size, 10) for size in range(1, 9)]
    assert together([[Need(2, 3000, 20)], wide], 4) == Need(4, 26000, 40)
    assert together([[Need(8, 3000, 20)] * 2], 4) == Need(8, 3000, 40)


@pytest.mark.parametrize(
    ("site", "asked"),
    [
        ({"mem_mb_per_cpu": 200}, {"mem_mb_per_cpu": 2250}),
        ({"mem_mb_per_cpu": 4000}, {"mem_mb_per_cpu": 4000}),
        ({"mem_mb_per_cpu": 200, "cpus_per_task": 1}, {"mem_mb_per_cpu": 2250, "cpus_per_task": 4}),
        ({"mem_mb_per_cpu": 200, "cpus_per_task": 9}, {"mem_mb_per_cpu": 1000, "cpus_per_task": 9}),
        ({"mem_mb_per_cpu": 200, "cpus_per_task": -1}, {"mem_mb_per_cpu": 9000}),
        ({"mem_mb_per_cpu": 200, "cpus_per_gpu": 9}, {"mem_mb_per_cpu": 2250}),
        ({"mem_mb_per_cpu": 200, "cpus_per_gpu": 9, "gpu": 1}, {"mem_mb_per_cpu": 1000}),
    ],
)
def test_a_site_s_sizes_never_fall_short_of_the_job_s(site, asked):
    assert asked.items() <= with_site_sizes(site, Need(4, 9000, 10)).items()


@pytest.mark.parametrize(
    ("sacct", "squeue", "state"),
    [
        ([{"7": "CANCELLED by 1000"}], [], "CANCELLED"),
        ([None], [{"7": "RUNNING"}], "RUNNING"),
        ([None, None], [{"7": "RUNNING"}, {}], "FAILED"),
        ([{"7": "PREEMPTED"}], [{"7": "PENDING"}], "PREEMPTED"),
        ([{"7": "PREEMPTED"}], [{"7": "PREEMPTED"}], "CANCELLED"),
        ([{"7": "NODE_FAIL"}], [{}], "CANCELLED"),
        ([{"7": "NODE_FAIL"}], [None], "NODE_FAIL"),
    ],
)
def test_a_job_that_has_ended_is_not_waited_for(monkeypatch, sacct, squeue, state):
    answers = {"sacct": iter(sacct), "squeue": iter(squeue)}

    async def query(command, logger):
        return next(answers[command.split()[0]]), 0

    monkeypatch.setattr(slurm, "query_job_status", query)
    ask = slurm.JobStates()
    assert [asyncio.run(ask("sacct --name run", None)) for _ in sacct][-1][0] == {"7": state}
