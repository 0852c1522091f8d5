"""A tumour at 0.01% in one patient, through the whole workflow, with no label for it."""

import anndata
import pandas as pd
import pytest
import yaml

from cytovi_workflow.simulate.design import Specimen, write_sheet
from running import run_workflow

SPECIMENS = [
    Specimen(sample="patient", batch="patient", events=250_000, burden=0.0001),
    *(Specimen(sample=name, batch=name, events=5000, burden=0) for name in ("a", "b", "c")),
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tumour")
    write_sheet(folder / "samples.tsv", SPECIMENS)
    config = {
        "samples": "samples.tsv",
        "simulate": {"tissue": "cll"},
        "subsample": {"cells": 20_000},
        "clustering": {"cells": 5000},
        "clinical": {"column": "cluster", "ratio": ["Kappa", "Lambda"]},
    }
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    run_workflow(folder, "clinical")
    return folder


def tumour_in(folder, file):
    cells = anndata.read_h5ad(folder / "results" / file)
    truth = pd.read_parquet(folder / "simulated/cohort/patient.truth.parquet")
    events = truth.query("population == 'CLL' and artefact == 'none'").index
    return cells[(cells.obs["sample"] == "patient") & cells.obs["event"].isin(events)], truth.loc[
        events
    ]


def test_subsampling_keeps_it(folder):
    kept, truth = tumour_in(folder, "work/subsample.h5ad")
    assert kept.n_obs >= 0.9 * len(truth) > 20


def test_correction_keeps_its_phenotype(folder):
    cells, truth = tumour_in(folder, "samples/patient.h5ad")
    error = cells.to_df("corrected").mean() - truth[cells.var_names].mean()
    assert error.abs().max() < 0.6


def test_it_is_read_out_as_a_cluster_of_its_own(folder):
    cluster = tumour_in(folder, "samples/patient.h5ad")[0].obs["cluster"].mode()[0]
    table = pd.read_csv(
        folder / "results/clinical/readouts.tsv", sep="\t", dtype={"population": str}
    )
    rows = table[table["population"] == cluster].set_index("sample")
    assert dict(rows["status"]) == dict.fromkeys("abc", "undetectable") | {"patient": "detected"}
    assert rows.loc["patient", "share"] == pytest.approx(0.0001, rel=0.5)
    assert rows.loc["patient", "log2_ratio"] > 2
