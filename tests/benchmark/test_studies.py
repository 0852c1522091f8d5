import numpy as np
import pandas as pd
import pytest

from cytovi_workflow.benchmark.comparators import stock_cytovi
from cytovi_workflow.benchmark.comparators.base import Options
from cytovi_workflow.benchmark.scores import score
from cytovi_workflow.config.benchmark import Benchmark, Imputation, Integration
from cytovi_workflow.config.model import Recipe, Training
from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.pipeline.steps import benchmark_imputation, benchmark_robustness
from cytovi_workflow.simulate.design import crossed_design
from cytovi_workflow.simulate.memory import simulate_cells

RECIPE = Recipe(training=Training(steps=150))


@pytest.fixture(scope="module")
def cells():
    return simulate_cells(crossed_design(donors=4, batches=2, panels=2), events=200)


@pytest.fixture
def study(cells, tmp_path):
    def run(name, given=cells, methods=None, **robustness):
        given.write_h5ad(subsample := tmp_path / "cells.h5ad")
        settings = Benchmark(
            robustness=robustness, integration={"methods": methods} if methods else {}
        )
        benchmark_robustness.run(subsample, tmp_path / "t.tsv", tmp_path, name, settings, RECIPE)
        assert (tmp_path / f"{name}.png").exists()
        return pd.read_csv(tmp_path / "t.tsv", sep="\t")

    return run


def test_too_small_a_model_fits_worse(study):
    elbo = study("model_size", latent_sizes=[8], hidden_sizes=[3, 64]).set_index("hidden")["elbo"]
    assert elbo[3] < elbo[64] - 2


def test_every_method_is_scored_and_worsens_as_markers_drop_out(study):
    methods = ["cytovi", "harmony"]
    table = study("marker_dropout", methods=methods, dropout_shares=[0.3, 0.9])
    bio, pearson = (
        table.pivot_table(name, "markers_hidden", "method")
        for name in ("bio_conservation", "pearson")
    )
    assert (list(bio), list(pearson)) == (methods, ["cytovi", "knn"])
    assert (bio.loc[12] < bio.loc[0] - 0.1).all()
    assert (pearson.loc[12] < pearson.loc[4] - 0.1).all()


def test_noise_has_its_stated_size_and_the_model_removes_some(study):
    table = study("noise", methods=["uncorrected", "cytovi"], noise_levels=[1])
    clean, noisy = (own.set_index("method") for _, own in table.groupby("noise_sd"))
    assert noisy.loc["uncorrected", "pearson"] == pytest.approx(0.5**0.5, abs=0.02)
    assert noisy.loc["cytovi", "pearson"] > noisy.loc["uncorrected", "pearson"]
    assert (noisy["bio_conservation"] < clean["bio_conservation"] - 0.05).all()


def test_ablation_finds_the_marker_that_an_imputed_one_depends_on(study, cells):
    given, tie = cells.copy(), np.random.default_rng(0).normal(0, 2, cells.n_obs)
    source, target = given.var_names.get_indexer(["CD4", "CD64"])
    given.X[:, source] = tie
    given.X[:, target] = tie + 0 * given.X[:, target]
    table = study("ablation", given, ablated_markers=["cd4"])
    drift = table.query("marker == 'CD64'").set_index("left_out")["drift"]
    assert drift["CD4"] > 0.7 > 0.2 > drift["none, new seed"]


def test_a_distinct_type_that_one_batch_lacks_does_not_leak_uncorrected(study):
    table = study("removal", removed_types=["Classical monocyte"]).set_index("method")
    assert list(table.index) == ["uncorrected", "cytovi", "harmony", "cycombine"]
    assert table.loc["uncorrected", "score"] == 0
    assert table.loc["uncorrected", "leak"] < 0.1
    with pytest.raises(WorkflowError, match=r"These have them: .*Classical monocyte"):
        study("removal", removed_types=["Unicorn"])


def test_nothing_is_refitted_where_nothing_is_imputed(cells, tmp_path):
    cells[:, cells.var["backbone"]].copy().write_h5ad(subsample := tmp_path / "cells.h5ad")
    benchmark_imputation.run(subsample, tmp_path / "t.tsv", tmp_path, Imputation(), RECIPE, 2000, 1)
    assert pd.read_csv(tmp_path / "t.tsv", sep="\t").empty
    assert "nothing is imputed" in (tmp_path / "section.json").read_text()


def test_stock_cytovi_separates_the_types(cells):
    result = stock_cytovi.integrate(cells, Options(settings=Integration(stock_epochs=5)))
    scores = score(result.embedding, result.before, cells.obs["batch"], cells.obs["population"])
    assert scores["kmeans_nmi"] > 0.5
    assert result.after.shape == result.before.shape
