from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from cytovi_workflow.analyses.differential import regression
from cytovi_workflow.analyses.differential.design import designs
from cytovi_workflow.analyses.differential.results import compare
from cytovi_workflow.analyses.differential.sample_tests import abundance, rank_tests, state
from cytovi_workflow.populations.summary import Summary

ORACLE = Path(__file__).parent / "oracle"


def oracle(name):
    return pd.read_csv(ORACLE / f"{name}.tsv", sep="\t")


def simulated_counts(rng, events, shift, clusters=10, spread=0.3):
    """`shift` moves the first cluster's log odds."""
    log_odds = rng.normal(-3.5, spread, (len(events), clusters))
    log_odds[:, 0] += shift
    return rng.binomial(np.array(events)[:, None], special.expit(log_odds))


def simulated_summary(rng, events, shift, measured=None):
    """Four clusters and three markers; `shift` moves the first marker in the first cluster."""
    summary = Summary.empty(len(events), list("0123"), ["CD3", "CD4", "CD8"])
    summary.measured[:] = True if measured is None else measured
    for row, size in enumerate(events):
        codes = rng.integers(4, size=size)
        means = rng.normal(2, 0.1, (4, 3))
        means[0, 0] += shift[row]
        summary.add(row, codes, rng.normal(means[codes], 0.5))
    return summary


def test_abundance_agrees_with_edger(question):
    donors, edger = oracle("donors"), oracle("edger")
    (design,) = designs(*question(donors.to_dict("list")))
    ours = abundance(design, edger.filter(like="count").to_numpy().T, donors["events"].to_numpy())
    # edgeR compares means, and this model means of logs.
    np.testing.assert_allclose(ours["effect"], edger["logFC"], atol=0.15)
    assert np.corrcoef(np.log(ours["p"]), np.log(edger["PValue"]))[0, 1] > 0.97
    assert list(ours["p"] < 0.005) == list(edger["PValue"] < 0.005)


def test_moderated_regression_equals_limma(question):
    donors, limma = oracle("donors"), oracle("limma")
    (design,) = designs(*question({"group": donors["group"], "batch": np.arange(16) // 8}))
    values = limma.filter(like="value.").to_numpy()[..., None]
    fits = regression.fit(design.layout(), values, 0 * values, np.ones(values.shape[:2]))
    ours = regression.moderated(fits, np.zeros(len(values), int))
    ours["fdr"] = regression.false_discovery_rate(ours["p"])
    np.testing.assert_allclose(ours, limma.iloc[:, :5], rtol=1e-4)


def test_intervals_cover_the_truth_and_the_null_is_calibrated(question):
    rng, is_test = np.random.default_rng(0), np.arange(12) % 2
    (design,) = designs(*question({"group": is_test}))
    # Depth differs between the groups, which must not look like an effect.
    events = np.where(is_test, 1, 10) * np.repeat([35, 100, 300, 1000, 2000, 3000], 2)
    tables = [abundance(design, simulated_counts(rng, events, is_test), events) for _ in range(60)]
    truth = 1 / np.log(2)
    assert np.mean([t["ci_low"][0] < truth < t["ci_high"][0] for t in tables]) >= 0.88
    assert np.mean([t["effect"][0] for t in tables]) == pytest.approx(truth, abs=0.15)
    assert 0.02 < np.mean([t["p"][1:] < 0.05 for t in tables]) < 0.075


def test_a_tiny_sample_weighs_less_than_a_deep_one(question):
    (design,) = designs(*question({"group": np.arange(12) % 2}))

    def effect(size):
        events = np.array([17_000] * 11 + [size])
        counts = simulated_counts(np.random.default_rng(0), events, 0, spread=0.1)
        counts[-1, 0] = round(0.086 * size)
        return abundance(design, counts, events)["effect"][0]

    assert effect(35) < effect(17_000) / 2


def test_splitting_a_donor_into_files_changes_nothing(question):
    rng, events = np.random.default_rng(0), np.full(8, 2000)
    counts = simulated_counts(rng, events, np.arange(8) % 2)
    whole = abundance(designs(*question({"group": np.arange(8) % 2}))[0], counts, events)
    part = rng.binomial(counts, 0.5)
    (design,) = designs(*question({"group": np.arange(16) % 2, "donor": np.arange(16) % 8}))
    split = abundance(design, np.vstack([part, counts - part]), np.full(16, 1000))
    pd.testing.assert_frame_equal(split, whole)
    expected = stats.mannwhitneyu(counts[1::2, 0], counts[::2, 0]).pvalue
    assert rank_tests(design, np.vstack([part, counts - part]), np.full(16, 1000))[
        0
    ] == pytest.approx(expected)


def test_many_panels_of_uneven_depth_cost_no_donors(question):
    rng, file = np.random.default_rng(0), np.arange(72)
    (design,) = designs(*question({"group": file % 2, "donor": file % 6, "panel": file // 6}))
    events = rng.integers(500, 5000, 72)
    assert abundance(design, simulated_counts(rng, events, file % 2), events)["p"][0] < 0.001


def test_a_cluster_absent_from_one_group_is_found(question):
    (design,) = designs(*question({"group": np.arange(10) % 2}))
    events = np.full(10, 3000)
    counts = simulated_counts(np.random.default_rng(0), events, 0)
    counts[::2, 0], counts[:, 1] = 0, 0
    table = abundance(design, counts, events)
    assert table["effect"][0] > 4
    assert table["p"][0] < 1e-5
    assert np.isnan(table["p"][1])


def test_pairing_finds_what_the_donors_spread_hides(question):
    rng, is_test, events = np.random.default_rng(0), np.arange(12) % 2, np.full(12, 20_000)
    donor = np.repeat(rng.normal(0, 1.5, 6), 2)
    counts = simulated_counts(rng, events, donor + 0.5 * is_test, spread=0.05)
    columns = {"group": is_test, "pair": np.arange(12) // 2}
    assert abundance(designs(*question(columns))[0], counts, events)["p"][0] > 0.05
    paired = abundance(designs(*question(columns, paired_by="pair"))[0], counts, events)
    assert paired["p"][0] < 1e-3
    assert paired["effect"][0] == pytest.approx(0.5 / np.log(2), abs=0.15)


@pytest.mark.parametrize(("column", "settings"), [("batch", {}), ("age", {"covariates": "age"})])
def test_an_uneven_batch_or_covariate_is_not_an_effect(question, column, settings):
    events, other = np.full(40, 5000), np.repeat([0, 1, 0, 1], [16, 4, 4, 16])
    counts = simulated_counts(np.random.default_rng(0), events, 1.5 * other)
    columns = {"group": np.arange(40) // 20, column: other}
    assert abundance(designs(*question(columns, **settings))[0], counts, events)["p"][0] > 0.05
    assert (
        abundance(designs(*question(columns, adjust_batch=False))[0], counts, events)["p"][0] < 0.01
    )


def test_a_continuous_effect_is_per_unit(question):
    age, events = np.linspace(20, 80, 15), np.full(15, 5000)
    counts = simulated_counts(np.random.default_rng(0), events, (age - 50) * 0.03, spread=0.1)
    table = abundance(designs(*question({"group": age}, continuous=True))[0], counts, events)
    assert table["effect"][0] == pytest.approx(0.03 / np.log(2), rel=0.1)


def test_state_finds_the_one_group_and_marker_that_moved(question):
    group = np.arange(15) % 3
    summary = simulated_summary(np.random.default_rng(0), [800] * 15, 0.6 * (group == 2))
    asked = question({"group": group}, reference=0)
    table = compare(*asked, {"cluster": summary}).state
    called = table[table["fdr"] < 0.01]
    assert called[["population", "marker", "contrast"]].values.tolist() == [["0", "CD3", "2 vs 0"]]
    assert called["effect"].item() == pytest.approx(0.6, abs=0.15)
    assert called["fdr_any_group"].item() < 1e-3


def test_imputed_values_are_tested_only_on_request(question):
    measured = np.ones((12, 3), bool)
    measured[6:, 0], measured[4:, 1] = False, False
    # Only the imputed values differ.
    shift = np.arange(12) % 2 * ~measured[:, 0] * 2.0
    summary = simulated_summary(np.random.default_rng(0), [800] * 12, shift, measured)
    (design,) = designs(*question({"group": np.arange(12) % 2}))
    table = state(design, summary).set_index(["population", "marker"])
    assert set(table.index.get_level_values("marker")) == {"CD3", "CD8"}
    assert table.loc[("0", "CD3"), "donors_test"] == 3
    assert abs(table.loc[("0", "CD3"), "effect"]) < 0.3
    table = state(design, summary, imputed=True)
    assert set(table["marker"][table["imputed"]]) == {"CD3", "CD4"}


def test_clusters_that_only_one_batch_has_are_calibrated(question):
    rng, events, batch = np.random.default_rng(0), np.full(16, 5000), np.arange(16) // 8
    (design,) = designs(*question({"group": np.arange(16) % 2, "batch": batch}))
    counts = simulated_counts(rng, events, 0, clusters=300, spread=0.6) * batch[:, None]
    assert (abundance(design, counts, events)["p"] < 0.05).mean() < 0.07


def test_a_small_group_that_varies_more_is_not_a_difference(question):
    group, events = np.arange(30) < 6, np.full(30, 20_000)
    rng, (design,) = np.random.default_rng(0), designs(*question({"group": group}))
    counts = simulated_counts(
        rng, events, 0, clusters=300, spread=np.where(group, 0.6, 0.2)[:, None]
    )
    # A pooled variance gives 0.25.
    assert (abundance(design, counts, events)["p"] < 0.05).mean() < 0.13


def test_pairs_without_the_cluster_cost_only_their_own_freedom(question):
    rng, is_test, events = np.random.default_rng(0), np.arange(24) % 2, np.full(24, 5000)
    (design,) = designs(*question({"group": is_test, "donor": np.arange(24) // 2}))
    counts = simulated_counts(rng, events, is_test, spread=0.1)
    counts[12:, 0] = 0
    assert abundance(design, counts, events)["p"][0] < 0.001
