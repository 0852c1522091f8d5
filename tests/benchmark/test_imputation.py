import json

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData

from cytovi_workflow.benchmark.hiding import masked, splits
from cytovi_workflow.benchmark.imputation import (
    PEERS,
    fill,
    marker_ranges,
    positivity_thresholds,
    score_imputation,
    uncertainty_against_error,
)
from cytovi_workflow.benchmark.predictive import agreement, factor_analysis_draws, variations
from cytovi_workflow.config.benchmark import Imputation
from cytovi_workflow.config.model import Recipe
from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.pipeline.steps import benchmark_imputation

COUNT = 12_000


@pytest.fixture
def cells():
    """CD3 follows CD4, and CD8 is independent of both. Four samples in two batches."""
    random = np.random.default_rng(0)
    values = random.normal(0, 0.5, (COUNT, 4)) + 4 * random.integers(2, size=(COUNT, 4))
    values[:, 0] = values[:, 1] + random.normal(0, 0.1, COUNT)
    sample = np.arange(COUNT) % 4
    obs = pd.DataFrame({"sample": sample, "batch": sample % 2, "panel": 1}).astype(str)
    var = pd.DataFrame(index=["CD3", "CD4", "CD8", "HLA-DR"])
    return AnnData(np.float32(values), obs=obs.rename(index=str), var=var)


def test_whole_samples_lose_a_group_and_every_batch_keeps_it(cells):
    (hidden,) = splits(cells, Imputation(hide=[["cd3", "HLADR"], ["CD8"]]), seed=0)
    share = pd.DataFrame(hidden).groupby(cells.obs["sample"].to_numpy()).mean()
    assert share.to_numpy().tolist() == [[1, 0, 0, 1]] * 2 + [[0, 0, 1, 0]] * 2
    given = masked(cells, hidden)
    assert (np.isnan(given.X) == hidden).all()
    assert given.obs["panel"].nunique() == 2


def test_by_default_the_markers_that_panels_lack_are_hidden(cells):
    sample = cells.obs["sample"].astype(int).to_numpy()
    cells.X[sample != 0, 0] = cells.X[sample == 3, 2] = np.nan
    (hidden,) = splits(cells, Imputation(), seed=0)
    share = pd.DataFrame(hidden).groupby(sample).mean().to_numpy().T
    expected = [[0.5, 0, 0, 0], [0, 0, 0, 0], [1, 1, 0, 0], [0, 0, 0, 0]]
    assert share == pytest.approx(np.array(expected), abs=0.03)


def benchmarked(cells, folder, **settings):
    cells.write_h5ad(path := folder / "cells.h5ad")
    table = folder / "table.tsv"
    benchmark_imputation.run(path, table, folder, Imputation(**settings), Recipe(), 400, 1)
    return pd.read_csv(table, sep="\t"), json.loads((folder / "section.json").read_text())


def test_a_method_that_imputes_nothing_has_failed(cells, tmp_path):
    table, section = benchmarked(cells, tmp_path, hide="CD3", methods=["knn", "cycombine"])
    assert table["status"].tolist() == ["ok", "failed"]
    assert "kNN 0.9" in section["findings"][0][1]
    assert "cyCombine" not in section["findings"][0][1]


def test_the_summary_quotes_no_score_of_markers_easier_than_the_real_ones(cells, tmp_path):
    cells.X[cells.obs["sample"] == "3", 2] = np.nan
    assert not benchmarked(cells, tmp_path, hide="CD3", methods="knn")[1]["findings"]
    table, section = benchmarked(cells, tmp_path, methods="knn")
    assert table["marker"].tolist() == ["CD8"]
    assert f"kNN {table['pearson'][0]:.2f}" in section["findings"][0][1]


def test_the_papers_split_hides_one_marker_at_a_time_in_half_the_cells(cells):
    masks = splits(cells, Imputation(hide=["CD3", "CD8"], split="cells"), seed=0)
    assert [mask.mean(axis=0).tolist() for mask in masks] == [[0.5, 0, 0, 0], [0, 0, 0.5, 0]]


@pytest.mark.parametrize(
    ("hide", "step", "message"),
    [
        (["CD99"], 1, "names CD99; choose from CD3"),
        (["CD3"], 4, "Too few samples measured CD3"),
        ([["CD3", "CD4"], ["CD8", "HLA-DR"]], 1, "leaves no marker"),
    ],
)
def test_impossible_splits_are_refused(cells, hide, step, message):
    with pytest.raises(WorkflowError, match=message):
        splits(cells[::step].copy(), Imputation(hide=hide), seed=0)


@pytest.mark.parametrize("peer", PEERS)
def test_peers_recover_what_the_backbone_tells_and_nothing_more(cells, peer):
    masks = splits(cells, Imputation(hide=["CD3", "CD8"]), seed=0)
    filled = fill(peer, cells, masks, Recipe(), seed=0)
    scores = score_imputation(cells, masks[0], *filled).set_index("marker")
    assert scores.loc["CD3", "pearson"] > 0.95
    assert scores.loc["CD3", "positivity_accuracy"] > 0.98
    assert abs(scores.loc["CD8", "pearson"]) < 0.06
    if peer == "cycombine":
        assert scores.loc["CD8", "wasserstein"] < 0.05


def test_scores_of_a_known_error(cells):
    (hidden,) = splits(cells, Imputation(hide="CD8"), seed=0)
    sd = np.random.default_rng(1).uniform(0.1, 0.5, cells.shape)
    predicted, unit = np.random.default_rng(2).normal(cells.X, sd), marker_ranges(cells)[2]
    scores = score_imputation(cells, hidden, predicted, sd, draw=cells.X + 1).iloc[0]
    assert scores["coverage_90"] == pytest.approx(0.9, abs=0.015)
    assert scores["rmse"] * unit == pytest.approx(np.sqrt(np.mean(sd**2)), rel=0.03)
    assert scores["wasserstein_draw"] * unit == pytest.approx(1, rel=1e-4)
    assert positivity_thresholds(cells, hidden) == pytest.approx({2: 2}, abs=0.1)
    bins = uncertainty_against_error(cells, hidden, predicted, sd)
    assert bins["rmse"].to_numpy() == pytest.approx(bins["imputed_sd"].to_numpy(), rel=0.12)


def test_factor_analysis_draws_have_the_datas_covariance():
    random = np.random.default_rng(0)
    values = random.normal(size=(4000, 2)) @ random.normal(size=(2, 6))
    values += random.normal(size=values.shape)
    drawn = factor_analysis_draws(values, 2, seed=0).reshape(-1, 6)
    assert np.cov(drawn.T) == pytest.approx(np.cov(values.T), abs=0.12)


def test_the_predictive_check_tells_true_replicates_from_shrunken_ones(cells):
    def error(draw):
        table = agreement(variations(cells, [draw], 2, seed=0)).set_index(["method", "per"])
        return table.loc["cytovi", "mae"]

    assert error(cells.X).max() < 1e-6
    assert error((cells.X + 2) / 2).min() > 0.2
