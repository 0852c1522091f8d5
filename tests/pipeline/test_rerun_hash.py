"""What makes a step run again: its settings, its software, and the files that it is given."""

import ast
import os
import subprocess
import sys

import pytest

from cytovi_workflow.pipeline import reach, rules, software, written
from running import REPOSITORY

STEPS = "cytovi_workflow.pipeline.steps"
TOY = {
    "step.py": """
from cytovi_workflow import tools
from cytovi_workflow.settings import Training, limit

def run(settings: Training):
    from cytovi_workflow.late import later
    return tools.used(settings.rate) + later() + limit
""",
    "tools.py": """
import numpy as np
import torch
np.seterr(all="ignore")
FACTOR = 2

def used(x):
    '''Words.'''
    return FACTOR * np.log(x)  # Why.

def unused():
    return torch.ones(3)
""",
    "settings.py": """
from cytovi_workflow.late import LIMIT as limit

class Training:
    rate: float = 0.1
    '''A description.'''

class Outputs:
    draws: int = 5
""",
    "late.py": "from scipy.stats import norm as law\nLIMIT = 7\n"
    "def later(): return law.cdf(1), __file__",
    "types.tsv": "B cells\tCD19+",
}


@pytest.mark.parametrize(
    ("old", "new", "reruns"),
    [
        ("Words.", "Other words.", False),
        ("# Why.", "# Because.\n\n", False),
        ("    '''A description.'''", "", False),
        ("int = 5", "int = 6", False),
        ("ones(3)", "ones(4)", False),
        ("float = 0.1", "float = 0.2", True),
        ("FACTOR = 2", "FACTOR = 2.0", True),
        ("np.log", "np.log2", True),
        ('"ignore"', '"raise"', True),
        ("cdf(1)", "cdf(2)", True),
        ("import norm", "import t", True),
        ("CD19+", "CD20+", True),
        ("LIMIT = 7", "LIMIT = 8", True),
    ],
)
def test_only_code_that_a_step_can_reach_counts(tmp_path, old, new, reruns):
    def reached(*change):
        for name, text in TOY.items():
            (tmp_path / name).write_text(text.replace(*change))
        (tmp_path / "__init__.py").touch()
        return reach.Package(tmp_path).reach("cytovi_workflow.step")

    assert any(old in text for text in TOY.values())
    before, after = reached("", ""), reached(old, new)
    assert (before != after) == reruns
    assert before[1] == after[1] == ["numpy", "scipy"]


def test_every_function_that_a_step_calls_counts(tmp_path):
    """Python's own profiler is the oracle."""
    script = f"""
import sys
from pathlib import Path
from cytovi_workflow.config.analyses import Simulation
from cytovi_workflow.simulate.cohort import Cohort
from cytovi_workflow.simulate.design import crossed_design
from cytovi_workflow.simulate.files import write_specimen
called, specimens = set(), crossed_design(2, 1, panels=1)
sys.setprofile(lambda frame, *_: called.add((frame.f_code.co_filename, frame.f_lineno)))
write_specimen(Cohort(Simulation(events=300), specimens), specimens[0], Path("a.fcs"), None, None)
sys.setprofile(None)
print([one for one in called if one[0].startswith({str(software.PACKAGE)!r})])
"""
    ours = os.environ | {"PYTHONPATH": str(REPOSITORY / "workflow")}
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=ours)
    package, calls = reach.Package(software.PACKAGE), ast.literal_eval(output.decode())
    reached = package.contents(f"{STEPS}.simulate")[0]
    called = {
        f"{module}.{node.name}"
        for module, path in package.files.items()
        if (lines := [line for file, line in calls if file == str(path)])
        for node in ast.parse(path.read_bytes()).body
        if isinstance(node, ast.FunctionDef | ast.ClassDef)
        and any(node.lineno <= line <= node.end_lineno for line in lines)
    }
    assert len(called) > 10 and called <= set(reached)


def test_other_sections_of_the_config_do_not_retrain():
    reached = reach.Package(software.PACKAGE).contents(f"{STEPS}.train")[0]
    classes = {path.rpartition(".")[2] for path in reached if ".config." in path}
    assert {"Training", "Model", "Scaling"} <= classes
    assert not classes & {"Config", "Cleaning", "Clustering", "Comparison", "Report"}


@pytest.mark.parametrize(
    ("library", "rerun"),
    [
        ("torch", {"train"}),
        ("scvi-tools", {"train"}),
        ("formulaic", {"compare"}),
        ("numpy", {"ingest", "train", "compare", "report"}),
        ("certifi", set()),
    ],
)
def test_a_new_library_reruns_the_steps_that_call_it(tmp_path, monkeypatch, library, rerun):
    monkeypatch.chdir(tmp_path)
    pins = software.pinned((REPOSITORY / "envs/model.yaml").read_text())
    newer = pins | {library: pins[library] + ".1"}
    assert rerun == {
        step
        for step in ("ingest", "train", "compare", "report")
        if software.software_of(step, pins.get) != software.software_of(step, newer.get)
    }


def test_every_library_that_counts_is_known_by_its_installed_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pins = software.pinned((REPOSITORY / "versions.txt").read_text().replace("\n", "\n- "))
    for step in software.PACKAGE.glob("pipeline/steps/[a-z]*.py"):
        assert "=None" not in software.software_of(step.stem, pins.get)


def test_the_fingerprint_follows_the_settings_and_not_their_order():
    def fingerprint(**settings):
        return rules.step_params(False, "results", "merge", **settings)["fingerprint"](["a"])

    same = fingerprint(seed=1, name="a")
    assert same == fingerprint(name=lambda wildcards: wildcards[0], seed=1)
    assert same != fingerprint(seed=2, name="a")


@pytest.mark.parametrize(
    ("size", "place", "date", "differs"),
    [(100, 50, 9, True), (100, None, 5, False), (10**6, 500_000, 5, True), (10**6, -1, 9, True)],
)
def test_a_replaced_file_is_noticed_whatever_its_date(tmp_path, size, place, date, differs):
    def stamp(content, date):
        (file := tmp_path / "a.fcs").write_bytes(content)
        os.utime(file, (date, date))
        written.given_stamp.cache_clear()
        return rules.given_file_stamp([str(file)])

    other = bytearray(size)
    if place:
        other[place] = 1
    assert (stamp(bytes(size), 9) != stamp(other, date)) == differs
