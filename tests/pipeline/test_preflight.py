import shutil

import numpy as np
import pandas as pd
import pytest
import yaml

from cytovi_workflow.config.model import Model
from cytovi_workflow.config.root import load_config
from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.core.markers import classes_of
from cytovi_workflow.ingest.planning.cohort import plan_cohort
from cytovi_workflow.ingest.request import (
    IngestSettings,
    MarkerRow,
    marker_classes,
    read_marker_sheet,
)
from cytovi_workflow.ingest.sample import ingest_sample
from cytovi_workflow.pipeline import preflight
from cytovi_workflow.pipeline.new_project import draft_analysis
from cytovi_workflow.sheets.controls import read_controls
from cytovi_workflow.sheets.samples import read_samples
from instruments import float_file, flow_events


def input_problems(samples, settings, model):
    plan = plan_cohort(settings.requests(samples))
    return preflight.input_problems(samples, settings, model, plan)


def test_every_problem_is_listed_at_once(tmp_path):
    for seed, name in enumerate("abc"):
        float_file(tmp_path / f"{name}.fcs", flow_events(300, seed))
    shown = {name: np.arcsinh(values / 500) for name, values in flow_events(300).items()}
    float_file(tmp_path / "shown.fcs", shown)
    float_file(tmp_path / "apart.fcs", flow_events(300, 9, ["CD3", "CD19", "CD20"]))
    shutil.copy(tmp_path / "c.fcs", tmp_path / "copy.fcs")
    (tmp_path / "cut.fcs").write_bytes((tmp_path / "a.fcs").read_bytes()[:-500])
    (tmp_path / "l.csv").write_text("label\nT\n")
    rows = ["a,a.fcs,X,l.csv,4", "a,b.fcs,x,,5", "c,c.fcs,,,old", "lost,B.fcs,X,,6"]
    rows += [f"{name},{name}.fcs,X,,7" for name in ("copy", "cut", "shown", "apart")]
    (tmp_path / "s.csv").write_text("\n".join(["sample,file,batch,labels,age", *rows]))
    inputs = IngestSettings(
        rows=[MarkerRow(channel="CD4", role="markr"), MarkerRow(channel="CD8", batch="Y")]
    )
    model = Model(continuous_covariates=["age"], categorical_covariates=["bach"])
    problems = input_problems(read_samples(tmp_path / "s.csv"), inputs, model)
    causes = [
        "Duplicate sample 'a'",
        "'batch' is blank for 'c'",
        "'X', 'x', which differ only in case",
        "'bach' is not a column of the sample sheet: did you mean 'batch'?",
        "holds 'old'",
        "names the batch 'Y'",
        "has 1 rows for 300 events",
        "B.fcs is missing: did you mean 'b.fcs'?",
        "cut.fcs is truncated",
        "Sample 'shown': The values look already transformed",
        "'c', 'copy' are the same file twice",
        "the role 'markr'",
        "the only shared markers are 'CD3'",
    ]
    assert [cause for cause in causes if not any(cause in problem for problem in problems)] == []
    assert len(problems) == len(causes)


@pytest.mark.parametrize(
    ("inputs", "model", "cause"),
    [
        ({"rows": [{"channel": "CD33"}]}, {}, "channels that its samples lack: 'CD33'"),
        ({"cleaning": {"gates": [{"channel": "CD45", "min": 1}]}}, {}, "needs the channel 'CD45'"),
        ({"rows": [{"channel": "CD3", "marker_class": "tpye"}]}, {}, "'tpye' is not type or state"),
        ({"rows": [{"channel": "FL1-A", "marker_class": "type"}]}, {}, "Name it in the row's"),
        ({}, {"encoder_markers": ["cd3", "CD44"]}, "'CD44': did you mean 'CD4'?"),
    ],
)
def test_settings_that_do_not_fit_the_files(tmp_path, inputs, model, cause):
    float_file(tmp_path / "a.fcs", flow_events(300))
    (tmp_path / "s.csv").write_text("sample,file\na,a.fcs\n")
    (problem,) = input_problems(
        read_samples(tmp_path / "s.csv"), IngestSettings(**inputs), Model(**model)
    )
    assert cause in problem


def test_of_the_real_sets_only_the_transformed_ones_are_refused(real_data):
    refused = {
        sheet.parent.name: problems[0]
        for sheet in real_data.glob("*/samples.tsv")
        if (problems := input_problems(read_samples(sheet), IngestSettings(), Model()))
    }
    assert "raw spectral" in refused.pop("aurora_ilt")
    assert refused.pop("cytof_barcodes")  # A pool without antibodies.
    assert set(refused) == {"hipc_tcell", "flowcap_aml_tubes", "liu_pbmc", "samusik_marrow"}
    assert all("already transformed" in problem for problem in refused.values())


def drafted_markers(folder):
    config = load_config(yaml.safe_load((folder / "config.yaml").read_text()))
    samples = read_samples(folder / config.samples)
    inputs = IngestSettings(
        rows=read_marker_sheet(folder / config.markers),
        controls=read_controls(config.controls and str(folder / config.controls)),
        transform=config.transform,
    )
    assert input_problems(samples, inputs, config.model) == []
    return {s.name: ingest_sample(inputs.request(s))[0].header.markers for s in samples}


def test_a_draft_passes_preflight_and_overwrites_nothing(tmp_path):
    for seed, day in enumerate(["day 1", "day 2"]):
        (tmp_path / "fcs" / day).mkdir(parents=True)
        markers = ["CD3", "CD4 PE", "CD8", ["CD19", "=cmd"][seed]]
        float_file(tmp_path / "fcs" / day / "A1.001", flow_events(300, seed, markers))
    (tmp_path / "fcs/notes.txt").write_text("Not a sample.")
    _, _, sheet = draft_analysis(tmp_path / "study", tmp_path / "fcs")
    assert drafted_markers(tmp_path / "study") == {
        "day 1_A1.001": ["CD3", "CD4", "CD8", "CD19"],
        "day 2_A1.001": ["CD3", "CD4", "CD8", "=cmd"],
    }
    assert "\n=cmd" not in sheet.read_text()
    sheet.write_text("mine")
    with pytest.raises(WorkflowError, match="already has"):
        draft_analysis(tmp_path / "study", tmp_path / "fcs")
    assert sheet.read_text() == "mine"


@pytest.mark.parametrize(
    ("name", "backbone"),
    [
        ("metacyto_panels", {"CD3", "CD4", "CD28", "CCR7"}),
        ("flowcap_aml_tubes", {"FS Lin", "SS Log", "CD45"}),
        ("hipc_tcell", {"CCR7", "CD4", "CD45RA", "CD3", "HLADR", "CD38", "CD8"}),
    ],
)
def test_drafts_of_real_cohorts_need_no_edit(real_data, tmp_path, name, backbone):
    draft_analysis(tmp_path, real_data / name)
    assert set.intersection(*map(set, drafted_markers(tmp_path).values())) == backbone


@pytest.mark.parametrize(
    "heading", ["channel,marker", "fcs_colname,antigen", "Panel of 3 May\n\nName,Desc"]
)
def test_marker_sheets_as_other_tools_write_them(tmp_path, heading):
    rows = ["FL1-A,TCRb,Type", "FL2-A,NA,none", "CD8,,state", "Time,NA,NA"]
    (tmp_path / "m.csv").write_text("\n".join([f"{heading},marker_class", *rows]))
    float_file(tmp_path / "a.fcs", flow_events(300))
    (tmp_path / "s.csv").write_text("sample,file\na,a.fcs\n")
    samples = read_samples(tmp_path / "s.csv")
    settings = IngestSettings(rows=read_marker_sheet(tmp_path / "m.csv"))
    assert input_problems(samples, settings, Model()) == []
    markers = ingest_sample(settings.request(samples[0]))[0].header.markers
    assert markers == ["TCRb", "CD4", "CD8"]
    assert classes_of(markers, marker_classes(settings.rows, samples)) == ["type", "", "state"]


def test_names_typed_into_a_draft_bring_their_roles(real_data, tmp_path):
    _, _, sheet, _ = draft_analysis(tmp_path, real_data / "lsrii_activation/fcs")
    rows = pd.read_csv(sheet, sep="\t", index_col="channel")
    rows["marker"] = pd.read_csv(real_data / "lsrii_activation/markers.csv", index_col=0)["Marker"]
    rows.to_csv(sheet, sep="\t")
    expected = ("CD8", "Va2", "CD69", "CD44", "CD4", "CD11c")
    assert set(map(tuple, drafted_markers(tmp_path).values())) == {expected}


@pytest.mark.parametrize(("name", "notice"), [("Legend", "column `antibody`"), ("Test", "Only")])
def test_a_draft_notices_a_screen(tmp_path, caplog, name, notice):
    (tmp_path / "fcs").mkdir()
    for well in range(6):
        columns = flow_events(1000, well, ["CD3", "CD4", "CD8", name])
        columns[f"FL4-A:{name}"] += 3000 * well
        float_file(tmp_path / f"fcs/{well}.fcs", columns)
    draft_analysis(tmp_path, tmp_path / "fcs")
    assert notice in caplog.text and f"'{name}'" in caplog.text
    last = {markers[-1] for markers in drafted_markers(tmp_path).values()}
    assert len(last) == (6 if name == "Legend" else 1)


def test_a_draft_leaves_transformed_channels_as_they_are(tmp_path):
    columns = flow_events(1000)
    columns["FL1-A:CD3"] = np.arcsinh(columns["FL1-A:CD3"] / 500)
    float_file(tmp_path / "a.fcs", columns)
    *_, sheet = draft_analysis(tmp_path / "study", tmp_path)
    assert [row.channel for row in read_marker_sheet(sheet) if row.transform == "none"] == ["CD3"]
    assert drafted_markers(tmp_path / "study") == {"a": ["CD3", "CD4", "CD8"]}
