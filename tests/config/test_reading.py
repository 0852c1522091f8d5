import pytest
import yaml

from cytovi_workflow.config.reading import read_config
from cytovi_workflow.config.root import load_config
from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.pipeline.settings import remember, settings_of


def loaded(tmp_path, *texts, overrides=None, section=None):
    """As Snakemake hands it over: YAML's reading of the files, then the command's keys."""
    files, given = [tmp_path / f"{n}.yaml" for n in range(len(texts))], {}
    for file, text in zip(files, texts, strict=True):
        file.write_text(text)
        given |= yaml.safe_load(text)
    given = given[section] if section else given | (overrides or {})
    return settings_of(given, files, overrides or {})


@pytest.mark.parametrize(
    "level", ["010", "1.10", "NO", "off", "True", "1:10", "0x1F", "1_000", "+1", "2024-01-31", "7"]
)
def test_a_level_stays_as_it_was_typed(tmp_path, level):
    asked = f"{{column: {level}, test: {level}, reference: [{level}], within: {{x: {level}}}}}"
    config = loaded(tmp_path, f"samples: s\ncomparisons:\n  {level}: {asked}")
    found = config.comparisons[level]
    assert found.column == level
    assert found.test == found.reference == found.within["x"] == [level]


def test_numbers_and_truth_values_are_still_read(tmp_path):
    config = loaded(
        tmp_path,
        "samples: s\nseed: 010\nexport: yes\nsubsample: {cells: 1.0e+5}\n"
        "cleaning: {dead: No, beads: true}\ntransform: {cofactor: 150.50}",
    )
    assert (config.seed, config.subsample.cells, config.transform.cofactor) == (10, 10**5, 150.5)
    assert (config.cleaning.dead, config.cleaning.beads) == (False, True) and config.export


def test_later_files_the_command_and_a_module_s_section(tmp_path):
    first = "samples: s\nreport: {title: 010}\nmarkers: 010"
    config = loaded(tmp_path, first, "markers: 8", overrides={"seed": 3})
    assert (config.report.title, config.markers, config.seed) == ("010", "8", 3)
    nested = "other: 1\nours: {samples: s, report: {title: 010}}"
    assert loaded(tmp_path, nested, section="ours").report.title == "010"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("samples: s\ncleaning: {dead: no}\nseed: 0\ncleaning: {}", "'cleaning' twice.* 2 and 4"),
        ("samples: s\ncomparisons:\n  a: {column: x}\n  'a': {column: y}", "'a' twice"),
        ("samples: s\nreport:\n\ttitle: x", "not valid YAML(.|\n)*line 3"),
        ("# nothing", "has no keys"),
    ],
)
def test_a_bad_config_names_the_cause(tmp_path, text, cause):
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(WorkflowError, match=cause):
        read_config(tmp_path / "c.yaml")


def test_a_merged_block_may_be_overridden(tmp_path):
    text = "samples: s\ncomparisons:\n  a: &a {column: x, test: 01}\n  b: {<<: *a, test: 02}"
    assert loaded(tmp_path, text).comparisons["b"].test == ["02"]


@pytest.mark.parametrize("record", ["settings", "provenance"])
def test_a_population_reads_the_files_as_its_parent_did(tmp_path, monkeypatch, record):
    parent, results = tmp_path / "all", tmp_path / "all/out/results"
    (results / "samples").mkdir(parents=True)
    for name in ("s.tsv", "m.tsv", "w.wsp"):
        (parent / name).touch()
    theirs = load_config(
        {"samples": "s.tsv", "markers": "m.tsv", "seed": 5, "pathvars": {"results": "out/results"}}
        | {"cleaning": {"dead": False, "workspace": {"file": "w.wsp", "population": "Live"}}}
        | {"transform": {"cofactor": 150}}
    )
    text = "population: {results: all/out/results, labels: B}\ncleaning: {dead: true}"
    monkeypatch.chdir(tmp_path)
    with pytest.raises(WorkflowError, match="does not say how its files were read"):
        loaded(tmp_path, text)

    monkeypatch.chdir(parent)
    if record == "settings":
        remember(theirs, results)
    else:
        (results / "provenance").mkdir()
        (results / "provenance/config.yaml").write_text(
            yaml.safe_dump(theirs.model_dump(mode="json"))
        )
    monkeypatch.chdir(tmp_path)
    ours = loaded(tmp_path, text)
    assert (ours.samples, ours.markers) == (str(parent / "s.tsv"), str(parent / "m.tsv"))
    assert ours.cleaning.workspace.file == str(parent / "w.wsp")
    assert (ours.transform.cofactor, ours.cleaning.dead, ours.seed) == (150, True, 0)
