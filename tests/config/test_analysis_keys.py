"""Keys of the analyses and benchmarks: each must do what the reference says of it."""

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData

import cytovi_workflow as cw
from cytovi_workflow.benchmark import integration, runtime
from cytovi_workflow.benchmark.attempt import Attempt
from cytovi_workflow.benchmark.comparators import cycombine
from cytovi_workflow.benchmark.comparators.base import Options
from cytovi_workflow.benchmark.plan import Run
from cytovi_workflow.benchmark.studies import removal
from cytovi_workflow.config.benchmark import Benchmark, Integration, Runtime
from cytovi_workflow.config.model import Recipe
from cytovi_workflow.config.report import Report
from cytovi_workflow.pl._drawing import plotted
from cytovi_workflow.report.section import Section
from cytovi_workflow.report.sections.correction import describe_correction

CONDITION = {"column": "condition", "populations": "population"}


@pytest.fixture(scope="module")
def cells():
    cells = cw.io.simulate_cells(8, 2, 1, events=250)
    cells.obs["label"] = cells.obs["population"]
    return cells


@pytest.fixture
def one_batch():
    return AnnData(cw.io.simulate_cells(2, 1, 1, events=300).to_df())


def test_a_threshold_replaces_the_fitted_one(one_batch, tmp_path):
    (table := tmp_path / "t.tsv").write_text("cell_type\tpositive\tnegative\nT\tCD3\t\n")
    values = one_batch.to_df()["CD3"]
    cut = float(values.quantile(0.7))
    cw.tl.populations(one_batch, annotation={"markers": table, "thresholds": {"CD3": cut}})
    assert ((one_batch.obs["cell_type"] == "T") == (values > cut)).mean() > 0.99


def test_clusters_follow_the_chosen_space(one_batch, tmp_path):
    (table := tmp_path / "t.tsv").write_text("cell_type\tpositive\tnegative\nT\tCD3\t\n")
    rng = np.random.default_rng(0)
    side = rng.integers(2, size=one_batch.n_obs)
    one_batch.obsm["X_CytoVI"] = np.float32(rng.normal(20 * side[:, None], 1, (len(side), 3)))

    def purity(space):
        cw.tl.populations(one_batch, annotation={"markers": table}, clustering={"space": space})
        share = one_batch.obs.assign(side=side).groupby("cluster", observed=True)["side"]
        return abs(2 * share.transform("mean") - 1).mean()

    assert purity("latent") == 1 and purity("markers") < 0.3


def test_min_cells_leaves_small_populations_out_of_the_state_tests(cells):
    counts = cells.obs.groupby(["population", "donor"], observed=False).size().unstack()
    tested = cw.tl.compare(cells, **CONDITION, min_cells=30).state.dropna(subset="p")
    assert set(counts.index[counts.min(axis=1) >= 30]) <= set(tested["population"])
    assert not set(counts.index[counts.max(axis=1) < 30]) & set(tested["population"])
    assert len(tested) < len(cw.tl.compare(cells, **CONDITION).state.dropna(subset="p"))


def test_imputed_values_are_tested_only_on_request(cells):
    cells = cells.copy()
    cells.layers["imputed"] = cells.X.copy()
    cells.X[cells.obs["condition"] == "case", cells.var_names.get_loc("CD64")] = np.nan

    def effects(**settings):
        state = cw.tl.compare(cells, **CONDITION, test="case", **settings).state
        return state.query("marker == 'CD64'").set_index("population")["effect"].dropna()

    assert effects().empty
    assert effects(test_imputed=True).filter(like="Classical").item() == pytest.approx(0.6, abs=0.2)


def test_scored_cells_are_shared_evenly_between_batches(cells, monkeypatch):
    def batches(embedding, values, batch, labels):
        return {"by_batch": np.bincount(batch).tolist()}

    monkeypatch.setattr(integration, "score", batches)
    row = integration.score_embedding(cells, cells.X, Integration(scored_cells=300))
    assert row == {"by_batch": [150, 150], "cells_scored": 300}


def test_cycombine_can_cluster_on_ranks(cells, monkeypatch):
    seen = []

    def nodes(values, seed):
        seen.append(values)
        return np.zeros(len(values), int)

    monkeypatch.setattr(cycombine, "som_nodes", nodes)
    for ranks in (False, True):
        cycombine.integrate(cells, Options(0, settings=Integration(cycombine_ranks=ranks)))
    np.testing.assert_allclose(seen[0].std(axis=0), 1, atol=0.01)
    np.testing.assert_allclose(np.quantile(seen[1], 0.3, axis=0), 0.3, atol=0.01)


def test_a_method_that_passes_the_time_limit_skips_larger_sizes(cells, monkeypatch):
    limits = []

    def slow(*arguments):
        limits.append(arguments[-1])
        return Attempt(error="out of time", timed_out=True)

    monkeypatch.setattr(runtime, "run_method", slow)
    sizes, run = Runtime(cells=[200, 400], limit_minutes=3), Run(method="harmony", seed=0)
    rows = list(runtime.curve(run, cells, sizes, Integration(), Recipe(), 1))
    assert limits == [180] and "skipped" in rows[1]["error"]


def test_a_type_is_removed_from_the_named_batch(cells, monkeypatch):
    given = []
    monkeypatch.setattr(removal, "each_method", lambda own, *_: given.append(own.obs) or [])
    settings = Benchmark(robustness={"removed_types": ["B"], "removed_from": "run2"})
    list(removal.measure(cells, Recipe(), settings))
    assert set(given[0].query("label == 'B'")["batch"]) == {"run1"}
    assert len(given[0]) == len(cells.obs.query("label != 'B' or batch == 'run1'"))


def test_the_report_draws_the_chosen_pairs_of_markers(tmp_path):
    cells = plotted(cw.io.simulate_cells(2, 1, 1, events=100))
    with Section(tmp_path, "") as section:
        describe_correction(section, cells, Report(biaxial=[["cd19", "CD56"]]).biaxial, 0)
    drawn = pd.read_csv(tmp_path / "biaxial_1.tsv", sep="\t")
    assert drawn[["x_marker", "y_marker"]].drop_duplicates().values.tolist() == [["CD19", "CD56"]]
