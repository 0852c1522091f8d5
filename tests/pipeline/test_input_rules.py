import os
from types import SimpleNamespace

import pandas as pd

from cytovi_workflow.config.root import load_config
from cytovi_workflow.formats.store import read_header
from cytovi_workflow.pipeline.cohort_inputs import PLANS, CohortInputs
from cytovi_workflow.sheets.samples import read_samples
from instruments import float_file, flow_events
from running import REPOSITORY, SNAKEMAKE, run_command, run_workflow

ODD = "a/b $(touch hacked) {x} 'é'"


def test_preflight_comes_first_and_an_edit_reruns_only_its_own_sample(tmp_path):
    for seed, name in enumerate(["é 1.FCS", "$2;.lmd", "3"]):
        float_file(tmp_path / name, flow_events(300, seed))
    (tmp_path / "config.yaml").write_text("samples: s.tsv")

    def sheet(*rows):
        (tmp_path / "s.tsv").write_text("\n".join(["sample\tfile\tbatch\tage", *rows]), "utf-8")

    sheet("001\té 1.FCS\tA\t1", "001\tgone.fcs\t\t2", "c\tlost.fcs\tA\t3")
    refused = run_workflow(tmp_path, check=False)
    assert refused.returncode and "Preflight found 4 problems" in refused.stdout
    assert not list(tmp_path.glob("results/work/events/*.h5"))

    sheet("001\té 1.FCS\tA\t1", f"{ODD}\t$2;.lmd\tA\t2")
    run_workflow(tmp_path, "qc")
    made = {path: path.stat().st_mtime_ns for path in tmp_path.glob("results/work/events/*.h5")}

    sheet("NA\t3\tB\t3", "001\té 1.FCS\tB\t50", f"{ODD}\t$2;.lmd\tA\t2")
    run_workflow(tmp_path, "qc")
    assert len(made) == 2 and made == {path: path.stat().st_mtime_ns for path in made}
    table = pd.read_csv(tmp_path / "results/qc/samples.tsv", sep="\t", keep_default_na=False)
    assert table["sample"].tolist() == ["001", "NA", ODD]
    assert not (tmp_path / "hacked").exists()


def test_a_module_ingests_again_when_the_plan_changes_and_not_for_a_class(tmp_path):
    for seed, gain in enumerate([1, 10, 10]):
        columns = flow_events(1000, seed)
        columns["FL1-A:CD3"] *= gain
        float_file(tmp_path / f"{seed}.fcs", columns)
    (tmp_path / "Snakefile").write_text(
        f"module study:\n    snakefile: '{REPOSITORY}/Snakefile'\n"
        "    config: {'samples': 's.csv', 'markers': 'm.csv'}\nuse rule * from study as study_*\n"
    )
    events = tmp_path / "results/work/events/s0.h5"

    def run(samples, marker_row):
        rows = [f"s{n},{n}.fcs" for n in range(samples)]
        (tmp_path / "s.csv").write_text("\n".join(["sample,file", *rows]))
        (tmp_path / "m.csv").write_text(f"marker,marker_class\n{marker_row}")
        command = [SNAKEMAKE, "--cores", "1", "results/work/ingested/1.json"]
        return run_command(command, check=False, cwd=tmp_path).stdout

    assert "transform: arcsinh (cofactor 500)" in run(1, "CD4,type")
    assert "Nothing to be done" in run(1, "CD8,state")
    assert "Preflight found 1 problem" in run(1, "CD9,state")
    assert read_header(events).transforms[0]["cofactor"] == 500
    assert "arcsinh (cofactor 5000) for CD3" in run(3, "CD8,state")
    assert read_header(events).transforms[0]["cofactor"] == 5000


def test_files_are_planned_once_and_never_by_a_cluster_job(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    float_file(tmp_path / "a.fcs", flow_events(1000))
    (tmp_path / "s.csv").write_text("sample,file\na,a.fcs\n")
    config, samples = load_config({"samples": "s.csv"}), read_samples(tmp_path / "s.csv")

    def markers(is_main_process):
        inputs = CohortInputs(config, samples, [], {}, "work", is_main_process)
        return [c["name"] for c in inputs.plans(SimpleNamespace(share="1"))[0][0]["channels"][3:]]

    assert markers(True) == ["CD3", "CD4", "CD8"]
    (stored,) = PLANS.glob("*.json")
    written = stored.stat().st_ino
    assert markers(True) and stored.stat().st_ino == written
    before = (tmp_path / "a.fcs").stat()
    float_file(tmp_path / "a.fcs", flow_events(1000, markers=["CD3", "CD4", "CD5"]))
    os.utime(tmp_path / "a.fcs", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert markers(False) == ["CD3", "CD4", "CD8"]
    assert markers(True) == ["CD3", "CD4", "CD5"]
