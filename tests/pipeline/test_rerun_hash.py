"""What makes a step run again: its settings, its code, and the files that it is given."""

import os
import shutil
import subprocess
import sys

import pytest

from cytovi_workflow.pipeline import rules


def forget():
    for cached in (rules.code_hash, rules._imported_files, rules._given_stamp):
        cached.cache_clear()


@pytest.fixture
def package(tmp_path, monkeypatch):
    copy = tmp_path / "cytovi_workflow"
    shutil.copytree(rules.PACKAGE, copy, ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setattr(rules, "PACKAGE", copy)
    forget()
    yield copy
    forget()


def changes_with(step, file):
    before, code = rules.code_hash(step), file.read_bytes()
    file.write_bytes(code + b"\n# changed\n")
    rules.code_hash.cache_clear()
    after = rules.code_hash(step)
    file.write_bytes(code)
    rules.code_hash.cache_clear()
    return before != after


def test_the_hash_covers_every_module_that_python_loads_for_a_step(package):
    script = """
import sys, cytovi_workflow.pipeline.steps.ingest
print(*(m.__file__ for name, m in sys.modules.items() if name.startswith("cytovi_workflow.")))
"""
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=package.parent, text=True)
    modules = [package / file for file in loaded.split() if not file.endswith("__init__.py")]
    assert len(modules) > 15
    assert [file for file in modules if not changes_with("ingest", file)] == []


def test_the_hash_follows_imports_inside_functions_and_spares_other_steps(package):
    assert changes_with("ingest", package / "formats/from_csv.py")
    assert not changes_with("ingest", package / "model/training.py")
    assert not changes_with("train", package / "report/page.py")
    assert not changes_with("train", package / "__init__.py")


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
        forget()
        return rules.given_file_stamp([str(file)])

    other = bytearray(size)
    if place:
        other[place] = 1
    assert (stamp(bytes(size), 9) != stamp(other, date)) == differs
