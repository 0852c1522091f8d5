import io
import os
import pty
import re
import shutil
import subprocess
import sys

import pytest

from cytovi_workflow.pipeline import recovery
from cytovi_workflow.pipeline.display import Display
from cytovi_workflow.pipeline.progress import Progress, expected, in_words
from cytovi_workflow.pipeline.terminal import conclusion
from cytovi_workflow.report.contents import INDEX, Contents
from running import REPOSITORY, run_command
from small_cohort import write_small_cohort

COMMAND = [sys.executable, "-m", "cytovi_workflow", "run"]
OURS = os.environ | {"PYTHONPATH": str(REPOSITORY / "workflow")}
RULES = dict(enumerate([*["ingest"] * 500, "train", "apply", "apply_2", "a_new_rule", "all"]))


def run(folder, *options):
    return run_command([*COMMAND, folder, *options, "--cores", "1"], check=False, env=OURS)


@pytest.mark.parametrize("pace", [0.3, 1, 10])
def test_the_time_left_learns_the_machine_s_pace(pace):
    jobs = expected(RULES, megabytes=2000)
    progress, now = Progress(jobs, cores=1), 0
    for number in range(500):
        now += pace * jobs[number].seconds
        progress.finish(number, now)
    truth = pace * sum(job.seconds for number, job in jobs.items() if number >= 500)
    assert progress.seconds_left(now) == pytest.approx(truth, rel=0.2)
    assert progress.seconds_left(now + 100 * truth) > 0


def test_a_pipe_gets_one_line_for_each_stage():
    display = Display(stream := io.StringIO())
    display.start(Progress(expected(RULES, 0), 1))
    for number in RULES:
        display.finish(number)
    stages = re.findall(r"^\[[#.]{24}\] ([\w ]+): done", stream.getvalue(), re.MULTILINE)
    assert stages == [
        "Reading and cleaning",
        "Fitting the model",
        "Naming cells",
        "Writing results",
    ]
    assert stream.getvalue().count("\n") == 4


def test_times_are_rounded():
    assert list(map(in_words, [0, 42.4, 59, 170, 7500])) == [
        "1 s",
        "42 s",
        "1 min",
        "3 min",
        "2 h 5 min",
    ]


def test_a_long_summary_is_cut_and_says_so(tmp_path):
    (folder := tmp_path / "figures/a").mkdir(parents=True)
    many = Contents(
        title="A",
        cautions=[f"Caution {n}." for n in range(30)],
        findings=[("differences", f"Finding {n}.") for n in range(30)],
    )
    (folder / INDEX).write_text(many.model_dump_json())
    lines = conclusion(tmp_path, [folder])
    assert len(lines) == 16 and lines[-1].endswith(str(tmp_path / "report.html"))
    assert lines[5:7] == ["  - Caution 4.", "  and 25 more in the report"]


def test_a_crash_is_given_without_its_traceback(tmp_path):
    (log := tmp_path / "a.log").write_text(
        "2027-01-01 10:00:00,000 Error: the step failed.\nTraceback (most recent call last):\n"
        '  File "a.py", line 1, in run\n    1 / 0\nZeroDivisionError: division by zero\n'
    )
    brief = recovery.logged_errors([log], since=0, is_brief=True)
    assert "failed with ZeroDivisionError: division by zero" in brief and "a.py" not in brief


def test_a_finished_analysis_gives_its_findings_and_its_report(demo, tmp_path):
    copy = shutil.copytree(demo, tmp_path / "demo")
    printed = run(copy).stdout
    assert printed.count("\n") < 40 and printed.endswith(f"{copy}/results/report.html\n")
    assert re.search(r"Findings:(\n  - .*)*Activated CD8 T.* higher in case", printed)


def test_a_failure_ends_with_its_cause_and_then_a_terminal_gets_bars(tmp_path):
    write_small_cohort(tmp_path, listed=1, cleaning={"gates": [{"channel": "CD3", "min": 1e9}]})
    failed = run(tmp_path, "qc")
    assert failed.returncode == 1 and failed.stdout.count("\n") < 20
    assert failed.stdout.startswith("Plan for 1 file")
    assert re.search(r"No event is left.*\n+Once that is put right.*\n$", failed.stdout)
    (log,) = tmp_path.glob("logs/runs/*")
    assert str(log) in failed.stdout and "Error in rule ingest" in log.read_text()

    write_small_cohort(tmp_path, listed=1)
    assert "rule ingest:" in run(tmp_path, "qc", "--dry-run").stdout
    screen, terminal = pty.openpty()
    command = [*COMMAND, tmp_path, "results/work/ingested/1.json", "--cores", "1"]
    subprocess.run(command, stdout=terminal, env=OURS | {"TERM": "xterm"}, check=True)
    shown = os.read(screen, 1 << 16).decode()
    assert re.search(
        r"Reading and cleaning.*1 job to go(.|\n)*done(.|\n)*The results are in", shown
    )
    assert "Nothing to be done" in run_command([*command, "--verbose"], env=OURS).stdout
