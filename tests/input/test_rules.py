import subprocess
import sys
from pathlib import Path

import pandas as pd
from instruments import float_file, flow_events

SNAKEFILE = Path(__file__).parents[2] / "Snakefile"
ODD = "a/b $(touch hacked) {x} 'é'"


def snakemake(folder, *arguments):
    command = [sys.executable, "-m", "snakemake", "qc", "-c1", "-s", SNAKEFILE, *arguments]
    done = subprocess.run(
        [*command, "--configfile", "config.yaml"], cwd=folder, capture_output=True, text=True
    )
    return done.returncode, done.stdout + done.stderr


def test_preflight_comes_first_and_an_edit_reruns_only_its_own_sample(tmp_path):
    for seed, name in enumerate(["é 1.FCS", "$2;.lmd", "3"]):
        float_file(tmp_path / name, flow_events(300, seed))
    (tmp_path / "config.yaml").write_text("samples: s.tsv")

    def sheet(*rows):
        (tmp_path / "s.tsv").write_text("\n".join(["sample\tfile\tbatch\tage", *rows]), "utf-8")

    sheet("001\té 1.FCS\tA\t1", "001\tgone.fcs\t\t2", "c\tlost.fcs\tA\t3")
    code, output = snakemake(tmp_path)
    assert code and "Preflight found 4 problems" in output
    assert not list(tmp_path.glob("results/work/events/*.h5"))

    sheet("001\té 1.FCS\tA\t1", f"{ODD}\t$2;.lmd\tA\t2")
    assert snakemake(tmp_path)[0] == 0
    made = {path: path.stat().st_mtime_ns for path in tmp_path.glob("results/work/events/*.h5")}

    sheet("NA\t3\tB\t3", "001\té 1.FCS\tB\t50", f"{ODD}\t$2;.lmd\tA\t2")
    assert snakemake(tmp_path)[0] == 0
    assert len(made) == 2 and made == {path: path.stat().st_mtime_ns for path in made}
    table = pd.read_csv(tmp_path / "results/qc/samples.tsv", sep="\t", keep_default_na=False)
    assert table["sample"].tolist() == ["NA", "001", ODD]
    assert not (tmp_path / "hacked").exists()
