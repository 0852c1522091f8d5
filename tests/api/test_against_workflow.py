"""A notebook and the workflow give equal numbers, and scanpy takes the workflow's files."""

import anndata
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
import yaml

import cytovi_workflow as cw
from cytovi_workflow.cohort.merging import draw_subsample
from cytovi_workflow.cohort.model_sample import model_samples
from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.sheets.samples import read_samples

DISEASE = {"column": "condition", "test": "case", "reference": "control"}


@pytest.fixture(scope="module")
def results(demo):
    return cw.io.read_results(demo)


@pytest.fixture(scope="module")
def config(demo):
    return yaml.safe_load((demo / "config.yaml").read_text())


@pytest.fixture(scope="module")
def ingested(demo, config):
    return cw.io.read_cohort(demo / config["samples"])


@pytest.fixture(scope="module")
def notebook(ingested):
    adata = ingested.copy()
    model = cw.tl.integrate(adata)
    cw.tl.populations(adata)
    return adata, model


def assert_same_map(own, stored):
    """UMAP's layout magnifies the last digit of the latent, which depends on the threads."""
    assert np.diag(np.corrcoef(own.T, stored.T), 2).min() > 0.98


def test_ingest_is_equal(ingested, results):
    pd.testing.assert_frame_equal(ingested.to_df(), results.to_df(), check_exact=True)
    columns = ["sample", "batch", "panel", "technology", "event", "label", "donor", "condition"]
    pd.testing.assert_frame_equal(ingested.obs[columns], results.obs[columns], check_dtype=False)


def test_the_subsample_of_a_larger_cohort_is_equal(demo, config, ingested):
    samples = read_samples(demo / config["samples"])
    paths = [demo / f"results/work/events/{sample.key}.h5" for sample in samples]
    expected = draw_subsample(paths, model_samples(samples, []), 5000, seed=3)
    drawn = cw.pp.subsample(ingested, 5000, seed=3)
    assert expected.obs["top_up"].any()
    pd.testing.assert_series_equal(drawn.obs["top_up"], expected.obs["top_up"])


def test_the_latent_and_the_layers_are_equal(notebook, results):
    notebook, _ = notebook
    np.testing.assert_allclose(notebook.obsm["X_CytoVI"], results.obsm["X_CytoVI"], atol=1e-4)
    for layer in ("corrected", "imputed"):
        np.testing.assert_allclose(notebook.layers[layer], results.layers[layer], atol=1e-4)


def test_populations_are_equal(notebook, results):
    notebook, _ = notebook
    columns = ["lineage", "cell_type", "cluster", "cluster_name", "predicted_label"]
    pd.testing.assert_frame_equal(
        notebook.obs[columns].astype(str), results.obs[columns].astype(str)
    )
    assert_same_map(notebook.obsm["X_umap"], results.obsm["X_umap"])


def test_comparisons_are_equal(demo, notebook):
    found = cw.tl.compare(notebook[0], **DISEASE)
    for tests, names in [("abundance", []), ("state", ["marker"])]:
        for level, suffix in [("cluster", ""), ("cell_type", "_cell_type")]:
            path = demo / f"results/differential/disease/{tests}{suffix}.tsv"
            stored = pd.read_csv(path, sep="\t", dtype={level: str}).set_index([level, *names])
            own = getattr(found, tests).query("level == @level").set_index(["population", *names])
            assert len(own) == len(stored) > 5
            numbers = ["effect", "p", "fdr"]
            np.testing.assert_allclose(own.loc[stored.index, numbers], stored[numbers], 1e-3, 1e-5)


def test_the_reference_is_equal(demo, notebook, tmp_path):
    cw.io.write_reference(tmp_path, *notebook)
    for name in ("reference.json", "transforms.json", "cell_types.tsv"):
        assert (tmp_path / name).read_text() == (demo / "results/reference" / name).read_text()
    with (
        np.load(tmp_path / "cells.npz") as own,
        np.load(demo / "results/reference/cells.npz") as stored,
    ):
        assert_same_map(own["umap"], stored["umap"])
        for name in set(stored) - {"umap"}:
            np.testing.assert_allclose(own[name], stored[name], atol=1e-4)


def test_benchmarks_are_drawn_from_a_finished_analysis(demo):
    table = pd.read_csv(demo / "results/benchmark/imputation.tsv", sep="\t")
    bars = [bar.get_width() for bar in cw.pl.benchmark(demo, "imputation")[0].patches]
    np.testing.assert_allclose(bars, table.groupby("method", sort=False)["pearson"].mean())
    methods = [label.get_text() for label in cw.pl.benchmark(demo)[0].get_yticklabels()]
    assert {"CytoVI", "Uncorrected"} <= set(methods)
    with pytest.raises(WorkflowError, match=r"ran no 'noise', only .*'integration'"):
        cw.pl.benchmark(demo, "noise")


def test_the_stored_model_gives_a_sample_files_values(demo):
    stored = cw.io.read_results(demo / "results", samples="D03_P2")
    adata = anndata.AnnData(stored.X, stored.obs, stored.var)
    cw.tl.Model.load(demo / "results/model").apply(adata)
    np.testing.assert_allclose(adata.layers["corrected"], stored.layers["corrected"], atol=1e-3)


def test_every_event_can_be_read_and_mistakes_are_named(demo, results, tmp_path):
    events = cw.io.read_results(demo, samples="all")
    pd.testing.assert_frame_equal(events.to_df("corrected"), results.to_df("corrected"), atol=1e-3)
    with pytest.raises(WorkflowError, match=r"no sample 'D99'\. It has 'D01_P1'"):
        cw.io.read_results(demo, samples=["D01_P1", "D99"])
    with pytest.raises(WorkflowError, match="folder of a finished analysis"):
        cw.io.read_results(tmp_path)


@pytest.mark.parametrize("file", ["cohort.h5ad", "samples/D01_P1.h5ad"])
def test_scanpy_takes_the_files_as_they_are(demo, file, tmp_path):
    adata = sc.read_h5ad(demo / "results" / file)
    adata = sc.pp.sample(adata, n=1000, rng=0, copy=True)
    markers, by = ["CD3", "CD14", "CD19", "CD20"], "predicted_label"

    drawn = sc.pl.umap(adata, color=["CD20", "cluster"], layer="corrected", show=False)[0]
    assert drawn.collections[0].get_array().max() == adata[:, "CD20"].layers["corrected"].max()
    means = sc.pl.matrixplot(adata, markers, by, layer="corrected", return_fig=True).values_df
    assert means["CD19"].idxmax() == means["CD20"].idxmax() == "B"
    dots = sc.pl.dotplot(adata, markers[:3], by, expression_cutoff=2, return_fig=True)
    assert dots.dot_size_df.loc["B", "CD19"] > 0.9 > 0.1 > dots.dot_size_df.loc["B", "CD3"]
    assert sc.pl.violin(adata, "CD3", by, stripplot=False, show=False).get_ylabel() == "CD3"

    sc.tl.rank_genes_groups(adata, by, groups=["B"], layer="corrected", method="wilcoxon")
    assert "CD19" in adata.uns["rank_genes_groups"]["names"]["B"][:4]
    sc.tl.dendrogram(adata, by, use_rep="X_CytoVI")
    sc.pp.pca(adata, 5, layer="corrected")
    assert adata.uns["pca"]["variance_ratio"].sum() > 0.6
    adata.write_h5ad(tmp_path / "saved.h5ad")
    assert list(sc.read_h5ad(tmp_path / "saved.h5ad").obs_names) == list(adata.obs_names)


def test_abundance_scores_are_equal(demo, results):
    adata = results.copy()
    del adata.obs["da_score_disease"]
    scored = cw.tl.abundance_scores(adata, **DISEASE, key_added="disease")
    columns = ["da_score_disease", "da_cluster_disease"]
    pd.testing.assert_frame_equal(adata.obs[columns], results.obs[columns], atol=1e-4)
    drawn = cw.pl.abundance_scores(adata, scored)[0]
    assert drawn.get_title() == "case vs control"
    assert drawn.collections[0].get_array().max() == pytest.approx(
        scored.cells.iloc[:, 0].max(), 0.1
    )
