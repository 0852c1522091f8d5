import json

import anndata
import numpy as np
import pandas as pd
import pytest
import yaml

from cytovi_workflow.benchmark.inputs import shared_values
from cytovi_workflow.config.benchmark import Imputation, Integration, Runtime
from cytovi_workflow.config.model import Recipe
from cytovi_workflow.pipeline.steps import (
    benchmark_imputation,
    benchmark_predictive,
    benchmark_runtime,
    benchmark_runtime_curve,
)
from cytovi_workflow.simulate.design import crossed_design, write_sheet
from running import run_workflow

SUBSAMPLE = "work/subsample.h5ad"
CONFIG = {
    "samples": "samples.tsv",
    "simulate": {"events": 250},
    "training": {"steps": 150},
    "benchmark": {
        "integration": {
            "methods": ["uncorrected", "cytovi", "cycombine", "mario"],
            "scalings": [{"method": "zscore", "by": "batch"}],
            "cycombine_covariate": "condition",
            "mario_python": "no-such-python",
        },
        "runtime": {"enabled": True},
        "predictive_check": True,
        "robustness": {"studies": ["noise", "removal"]},
    },
}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    directory = tmp_path_factory.mktemp("benchmark")
    write_sheet(directory / "samples.tsv", crossed_design(donors=4, batches=2, panels=2))
    (directory / "config.yaml").write_text(yaml.safe_dump(CONFIG))
    run_workflow(directory, "--", "results/benchmark/integration.tsv")
    return directory / "results"


def integration_table(results):
    return pd.read_csv(results / "benchmark/integration.tsv", sep="\t")


def test_our_row_scores_the_analysis_own_latent(results):
    rows = integration_table(results).set_index(["method", "scaling"])
    cells = anndata.read_h5ad(results / "work/cells.h5ad")

    def explained_by_batch(points):
        labelled = cells.obs["label"].notna().to_numpy()
        points, batch = points[labelled], np.array(cells.obs.batch)[labelled]
        means = pd.DataFrame(points).groupby(batch).transform("mean")
        return means.to_numpy().var(axis=0).sum() / points.var(axis=0).sum()

    after, before = map(explained_by_batch, (cells.obsm["X_CytoVI"], shared_values(cells)))
    expected = 1 - after / before
    own = rows.loc["cytovi", "default"]
    assert own["pcr_comparison"] == pytest.approx(expected, abs=1e-4)
    assert own["seconds"] > 0
    assert rows.loc[("cycombine", "default"), "emd"] < rows.loc[("uncorrected", "default"), "emd"]
    assert rows.loc[("uncorrected", "zscore_by_batch"), "pcr_comparison"] > 0.99


def test_a_failed_comparator_is_shown_and_stops_no_other(results):
    rows = integration_table(results)
    assert len(rows) == 8
    assert ((rows["status"] == "failed") == (rows["method"] == "mario")).all()
    section = json.loads((results / "figures/benchmark_integration/section.json").read_text())
    assert any(note.startswith("MARIO failed") for note in section["notes"])


def test_the_default_target_has_each_benchmark_that_is_switched_on(results):
    planned = run_workflow(results.parent, "--dry-run").stdout
    names = ["imputation", "runtime", "predictive_check", "robustness_noise", "robustness_removal"]
    assert all(f"results/benchmark/{name}.tsv" in planned for name in names)
    assert "robustness_ablation" not in planned


def test_hidden_lineage_markers_are_recovered(results, tmp_path):
    settings = Imputation(methods=["cytovi", "knn"], hide=[["CD4"], ["CD19"]])
    recipe = Recipe(training=CONFIG["training"])
    benchmark_imputation.run(
        results / SUBSAMPLE, tmp_path / "t.tsv", tmp_path, settings, recipe, 2000, 1
    )
    rows = pd.read_csv(tmp_path / "t.tsv", sep="\t").set_index(["method", "marker"])
    assert len(rows) == 4
    assert rows["pearson"].min() > 0.8
    assert rows.loc["cytovi", "coverage_90"].between(0.7, 1).all()


def test_the_runtime_curve_has_each_method_at_each_size(results, tmp_path):
    measured = [tmp_path / "cycombine", tmp_path / "harmony"]
    for path in measured:
        sizes = Runtime(cells=[3000, 500])
        benchmark_runtime.run(
            results / SUBSAMPLE, path, path.name, sizes, Integration(), Recipe(), 1
        )
    benchmark_runtime_curve.run(measured, tmp_path / "t.tsv", tmp_path)
    rows = pd.read_csv(tmp_path / "t.tsv", sep="\t")
    assert rows[["method", "cells", "status"]].to_numpy().tolist() == [
        [path.name, size, "ok"] for path in measured for size in (500, 3000)
    ]


def test_replicates_vary_as_the_data_do(results, tmp_path):
    benchmark_predictive.run(
        results / SUBSAMPLE, results / "model", tmp_path / "t.tsv", tmp_path, 2000, 0
    )
    rows = pd.read_csv(tmp_path / "t.tsv", sep="\t").set_index(["per", "method"])
    assert rows.loc["marker", "pearson"].min() > 0.9


def test_one_batch_has_no_integration_benchmark(results, tmp_path):
    sheet = pd.read_csv(results.parent / "samples.tsv", sep="\t")
    sheet.drop(columns="batch").to_csv(tmp_path / "samples.tsv", sep="\t", index=False)
    (tmp_path / "simulated").symlink_to(results.parent / "simulated")
    (tmp_path / "config.yaml").write_text("samples: samples.tsv")
    planned = run_workflow(tmp_path, "--dry-run").stdout
    assert "results/report.html" in planned
    assert "benchmark_integration" not in planned
