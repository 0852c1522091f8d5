"""The default run, checked against the simulator's truth."""

import shutil

import numpy as np
import pandas as pd
import pytest
import yaml
from anndata import read_h5ad

from running import run_workflow


@pytest.fixture(scope="module")
def cohort(demo):
    return read_h5ad(demo / "results/cohort.h5ad")


def truth_of(demo, sample, events):
    return pd.read_parquet(demo / f"simulated/demo/{sample}.truth.parquet").iloc[events]


def test_cytovi_load_opens_the_model(demo, cohort):
    from scvi.external import CYTOVI

    model = CYTOVI.load(str(demo / "results/model"), adata=cohort.copy())
    np.testing.assert_allclose(
        model.get_latent_representation(), cohort.obsm["X_CytoVI"], atol=1e-4
    )


@pytest.mark.parametrize("sample", ["D07_P1", "D10_P2"])
def test_hidden_markers_and_labels_are_recovered(demo, sample):
    events = read_h5ad(demo / f"results/samples/{sample}.h5ad")
    truth, hidden = truth_of(demo, sample, events.obs["event"]), ~events.var["measured"]
    assert hidden.sum() == 5
    assert np.isnan(events[:, hidden].X).all()
    imputed = events[:, hidden].to_df("imputed").reset_index(drop=True)
    assert imputed.corrwith(truth[imputed.columns].reset_index(drop=True)).min() > 0.8
    assert (
        events.obs["predicted_label"].to_numpy(str) == truth["population"].to_numpy(str)
    ).mean() > 0.9


def test_a_sample_file_agrees_with_the_cohort(demo, cohort):
    events = read_h5ad(demo / "results/samples/D01_P1.h5ad")
    same = cohort[events.obs_names]
    for column in ("sample", "batch", "panel", "donor", "condition", "event", "cluster", "label"):
        assert events.obs[column].astype(str).equals(same.obs[column].astype(str)), column
    np.testing.assert_array_equal(cohort.obs_names[events.obs["nearest_cell"]], events.obs_names)
    np.testing.assert_allclose(events.obsm["X_umap"], same.obsm["X_umap"], atol=1e-3)
    np.testing.assert_allclose(events.layers["corrected"], same.layers["corrected"], atol=1e-3)


@pytest.mark.parametrize(
    ("change", "reruns", "spared"),
    [
        ({}, [], ["ingest", "train", "report"]),
        (
            {"comparisons": {"back": {"column": "condition", "test": "control"}}},
            ["report"],
            ["ingest", "merge", "train", "embed", "apply"],
        ),
        ({"training": {"kl_weight": 2}}, ["train", "apply"], ["ingest", "merge"]),
        ({"clustering": {"resolution": 1}}, ["embed", "apply"], ["ingest", "train"]),
    ],
)
def test_a_change_reruns_only_what_depends_on_it(demo, tmp_path, change, reruns, spared):
    copy = shutil.copytree(demo, tmp_path / "demo")
    config = yaml.safe_load((copy / "config.yaml").read_text())
    (copy / "config.yaml").write_text(yaml.safe_dump(config | change))
    plan = run_workflow(copy, "--dry-run").stdout
    assert ("Nothing to be done" in plan) == (not change)
    assert [rule for rule in reruns + spared if f"rule {rule}:" in plan] == reruns
