import pandas as pd

from instruments import float_file, flow_events
from running import run_workflow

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
