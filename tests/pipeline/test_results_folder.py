import os

import pytest

from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.pipeline.results_folder import TIMESTAMP, Outlook, ResultsFolder
from cytovi_workflow.pipeline.steps.provenance import without_the_machine
from cytovi_workflow.pipeline.written import write_record

JOBS = {
    "work/a.h5": ([], ["work/a.h5"]),
    "model": (["work/a.h5"], ["model/weights"]),
    "samples/a.h5ad": (["model"], ["samples/a.h5ad"]),
    "export": (["samples/a.h5ad"], ["export/a.fcs", "export/codes.tsv"]),
    "annotation/draft.tsv": (["model"], ["annotation/draft.tsv"]),
    "differential/x/state.tsv": (["samples/a.h5ad"], ["differential/x/state.tsv"]),
}
ALL = {file for _, files in JOBS.values() for file in files}
EXPORT = set(JOBS["export"][1])


def save(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def run_job(root, output):
    inputs, files = JOBS[output]
    for file in files:
        save(root / ".staged" / file, "ours")
        save(root / file, "ours")
    write_record(root, [root / name for name in inputs], {root / output: root / ".staged" / output})
    if (root / output).is_dir():
        (root / output / TIMESTAMP).touch()


def start(root, due=(), unmade=(), unwanted=(), unneeded=(), inputs=()):
    made = JOBS.keys() - set(unmade)
    wanted = made - set(unwanted)
    needed = wanted - set(unneeded) | set(inputs)
    folder = ResultsFolder(root, lambda name: None)
    folder.prepare(Outlook(set(due), needed, wanted, made, made.__contains__))
    return folder


def files(root):
    found = {str(path.relative_to(root)) for path in root.rglob("*") if path.is_file()}
    return {name for name in found if not name.startswith(".") and TIMESTAMP not in name}


@pytest.fixture
def root(tmp_path):
    start(tmp_path, due=JOBS)
    for output in JOBS:
        run_job(tmp_path, output)
    return tmp_path


def test_a_run_that_fails_leaves_nothing_outdated_but_the_model(root):
    start(root, due=JOBS).put_back()
    assert files(root) == {"model/weights"}


def test_what_is_no_longer_made_goes_and_nothing_else(root):
    save(root / "samples/mine.h5ad", "mine")
    start(root, unmade=["samples/a.h5ad", "differential/x/state.tsv", "model"])
    assert files(root) == ALL - {"samples/a.h5ad", "differential/x/state.tsv"} | {
        "samples/mine.h5ad"
    }
    assert not (root / "differential").exists()


@pytest.mark.parametrize("ending", ["success", "failure", "kill"])
def test_a_file_added_to_an_output_folder_stays_there(root, ending):
    save(root / "export/gates/analysis.wsp", "mine")
    folder = start(root, due=["export"])
    assert not (root / "export").exists()
    if ending == "kill":
        folder = start(root, due=["export"])
    if ending != "failure":
        run_job(root, "export")
    folder.put_back()
    assert files(root) - EXPORT == ALL - EXPORT | {"export/gates/analysis.wsp"}
    # Snakemake must not take the user's files for a finished export.
    assert ((root / "export" / TIMESTAMP).stat().st_mtime == 0) == (ending == "failure")
    assert not (root / "set_aside").exists()


def test_every_edit_is_set_aside_even_under_the_old_date(root):
    draft = root / "annotation/draft.tsv"
    for names in ("B T ", "NK T"):
        written = draft.stat().st_mtime
        save(draft, names)
        os.utime(draft, (written, written))
        start(root, due=["annotation/draft.tsv"]).put_back()
        run_job(root, "annotation/draft.tsv")
    kept = {path.name: path.read_text() for path in (root / "set_aside/annotation").iterdir()}
    assert kept == {"draft.tsv": "B T ", "draft.2.tsv": "NK T"}


def test_results_without_a_record_are_set_aside(root):
    for record in (root / ".written").iterdir():
        record.unlink()
    start(root, due=JOBS).put_back()
    assert files(root) == {"work/a.h5"} | {f"set_aside/{name}" for name in ALL - {"work/a.h5"}}


def test_an_export_goes_with_its_key_but_one_made_by_name_stays_while_it_is_current(root):
    save(root / "export/analysis.wsp", "mine")
    start(root, unwanted=["export"])
    assert files(root) == ALL - EXPORT | {"export/analysis.wsp"}

    run_job(root, "export")
    start(root, unwanted=["export"], due=["annotation/draft.tsv"])
    assert files(root) > EXPORT
    start(root, unwanted=["export"], due=["samples/a.h5ad"])
    assert not files(root) & EXPORT and "export/analysis.wsp" in files(root)


def test_a_run_that_stops_short_leaves_later_results(root):
    changes = {"unmade": ["samples/a.h5ad"], "unwanted": ["export"]}
    start(root, due=["work/a.h5"], unneeded=JOBS.keys() - {"work/a.h5"}, **changes)
    assert files(root) == ALL - {"work/a.h5"}
    start(root, **changes)
    assert files(root) == ALL - {"work/a.h5", "samples/a.h5ad"} - EXPORT


def test_an_input_is_never_removed(root):
    start(root, unmade=["export"], inputs=["export/a.fcs"])
    with pytest.raises(WorkflowError, match=r"An input lies in .*export"):
        start(root, due=JOBS, inputs=["export/a.fcs"])
    assert files(root) == ALL


def test_published_paths_tell_files_apart_and_say_nothing_of_the_machine(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {
        "/home/me/run1/a.fcs": "run1/a.fcs",
        "/home/me/run2/a.fcs": "run2/a.fcs",
        "/mnt/server/b.fcs": "b.fcs",
        "~/markers.tsv": "markers.tsv",
        f"{tmp_path}/fcs/c.fcs": "fcs/c.fcs",
    }
    assert without_the_machine([*names, "../d.fcs"]) == names
