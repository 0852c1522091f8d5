import os
import signal
import subprocess
import time
from functools import partial

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy.stats import rankdata

from cytovi_workflow.benchmark.attempt import Attempt, attempt
from cytovi_workflow.benchmark.comparators import cycombine, mario
from cytovi_workflow.benchmark.comparators.base import Integrated, Options, peer_input
from cytovi_workflow.benchmark.inputs import benchmark_rows, codes
from cytovi_workflow.benchmark.integration import METHODS, read_mario, table_row, unlabelled
from cytovi_workflow.benchmark.plan import Run
from cytovi_workflow.benchmark.runtime import resized
from cytovi_workflow.benchmark.som import som_nodes
from cytovi_workflow.config.benchmark import Integration
from cytovi_workflow.config.model import Scaling


@pytest.fixture
def cells():
    random = np.random.default_rng(0)
    label, batch = np.arange(1200) % 3, np.arange(1200) // 600
    values = random.normal(size=(1200, 8)) + 8 * np.eye(8)[label] + 1.5 * batch[:, None]
    obs = pd.DataFrame({"label": label, "batch": batch, "sample": batch}).astype(str)
    return AnnData(np.float32(values), obs=obs.rename(index=str))


@pytest.mark.parametrize("name", ["corrected", "corrected_covar_condition"])
def test_cycombine_matches_r(real_data, name):
    given = pd.read_csv(real_data / "cycombine_oracle/input.csv")
    expected = pd.read_csv(real_data / f"cycombine_oracle/{name}.csv")
    covariate = codes(given["condition"]) * name.endswith("condition")
    corrected = cycombine.correct_nodes(
        given[expected.columns].to_numpy(), codes(given["batch"]), codes(given["node"]), covariate
    )
    assert np.abs(corrected - expected.to_numpy()).max() < 1e-4


def test_cycombine_keeps_a_covariate_that_batches_hold_unevenly():
    random = np.random.default_rng(0)
    batch = np.arange(4000) % 2
    case = (random.random(4000) < np.where(batch, 0.9, 0.1)).astype(int)
    values = random.normal(size=(4000, 5)) + case[:, None] + batch[:, None] * np.arange(1, 6)

    def effect(covariate):
        corrected = cycombine.correct_nodes(values, batch, np.zeros(4000), covariate)
        return corrected[case == 1].mean() - corrected[case == 0].mean()

    assert effect(case) == pytest.approx(1, abs=0.07)
    assert effect(np.zeros(4000)) < 0.5


@pytest.mark.parametrize("seed", range(5))
def test_cycombine_stays_within_each_nodes_range_on_tiny_nodes(seed):
    random = np.random.default_rng(seed)
    values = random.normal(size=(150, 4)).clip(0)
    batch, nodes, covariate = (random.integers(n, size=150) for n in (3, 30, 2))
    corrected = cycombine.correct_nodes(values, batch, nodes, covariate)
    by_node = pd.DataFrame(values).groupby(nodes)
    assert (by_node.transform("min").to_numpy() <= corrected).all()
    assert (corrected <= by_node.transform("max").to_numpy()).all()


def test_som_nodes_hold_one_type_each(cells):
    nodes = som_nodes(cells.X.astype(float), seed=0)
    assert len(np.unique(nodes)) > 45
    assert pd.crosstab(nodes, cells.obs["label"].to_numpy()).max(axis=1).sum() > 0.99 * len(nodes)


@pytest.mark.parametrize("method", ["harmony", "cycombine", "cytonorm", "fastmnn"])
def test_each_peer_removes_a_shift_and_keeps_the_types(cells, method):
    result = METHODS[method].integrate(unlabelled(cells, {}), Options())
    row = table_row(Run(method=method, seed=0), Attempt(result), cells, Integration())
    assert row["pcr_comparison"] > 0.8
    assert row["kmeans_ari"] > 0.9
    assert row["emd"] < 0.4


def test_a_scaling_replaces_the_peers_own_input(cells):
    ranks = peer_input(cells, Options(scaling=Scaling(method="rank", by="batch")))
    assert ranks[600:] == pytest.approx(rankdata(cells.X[600:], axis=0) / 600, abs=0.01)


def test_marios_projection_reaches_the_cells_that_it_did_not_match(cells):
    expected = cells.X @ np.random.default_rng(0).normal(size=(8, 5)) + 3
    matched = np.arange(0, 1200, 7)
    assert mario.extended(cells.X, matched, expected[matched]) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("batches", [2, 3])
def test_mario_removes_a_shift_and_is_scored_on_every_cell(cells, tmp_path, batches):
    if not (python := os.environ.get("CYTOVI_TEST_MARIO")):
        pytest.skip("CYTOVI_TEST_MARIO does not name the interpreter of MARIO's environment")
    batch = np.minimum(np.arange(1200) // 300, 2) // (4 - batches)
    given, result = tmp_path / "given.npz", tmp_path / "result.npz"
    np.savez(given, values=peer_input(cells, Options()), batch=batch)
    subprocess.run([python, "-I", mario.__file__, given, result, "0"], check=True)
    row = table_row(Run(method="mario", seed=0), read_mario(result), cells, Integration())
    assert (row["status"], row["cells_scored"]) == ("ok", 1200)
    assert 0.5 < row["share_embedded"] <= 1
    assert row["pcr_comparison"] > 0.9
    assert row["clisi"] > 0.8


def test_an_embedding_of_nans_is_a_failure(cells):
    outcome = Attempt(Integrated(np.full((1200, 2), np.nan)))
    row = table_row(Run(method="harmony", seed=0), outcome, cells, Integration())
    assert row["status"] == "failed"


def crash():
    os.kill(os.getpid(), signal.SIGKILL)


def test_errors_crashes_and_overruns_are_failures():
    assert "ValueError" in attempt(partial(int, "x")).error
    assert "no_such_library" in attempt(int, ["no_such_library"]).error
    assert "crashed" in attempt(crash).error
    assert attempt(partial(time.sleep, 60), limit_seconds=1).timed_out


def allocate(megabytes):
    return np.ones(megabytes * 2**17).sum()


def test_peak_memory_is_each_methods_own():
    large, small = attempt(partial(allocate, 200)), attempt(partial(allocate, 1))
    assert large.result == 200 * 2**17
    assert large.peak_mb - small.peak_mb == pytest.approx(200, abs=30)


def test_batches_share_the_cells_evenly_and_added_rare_cells_stay_out():
    obs = pd.DataFrame({"batch": np.repeat(["a", "b", "c"], [1000, 500, 20]), "top_up": False})
    obs.loc[:499, "top_up"] = True
    rows = benchmark_rows(obs, 420, seed=0)
    assert obs["batch"].iloc[rows].value_counts().to_dict() == {"a": 200, "b": 200, "c": 20}
    assert rows.min() >= 500


def test_a_larger_cohort_has_no_two_cells_alike(cells):
    larger = resized(cells, 3000, seed=0)
    assert len(np.unique(larger.X, axis=0)) == 3000
    assert larger.X.std(axis=0) == pytest.approx(cells.X.std(axis=0), rel=0.03)
