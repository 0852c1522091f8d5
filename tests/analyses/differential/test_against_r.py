"""Repeated measures and survival against the stored outputs of oracle/make_oracle.R."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from cytovi_workflow.analyses.differential.design import designs
from cytovi_workflow.analyses.differential.results import compare
from cytovi_workflow.analyses.differential.sample_view import variance_shares
from cytovi_workflow.populations.summary import Summary
from cytovi_workflow.report.sections.comparison_figures import survival_curve

CHANGE = {"column": "visit", "test": "wk4", "reference": "pre", "interaction": {"column": "arm"}}


def oracle(name):
    return pd.read_csv(Path(__file__).parent / f"oracle/{name}.tsv", sep="\t")


@pytest.fixture
def state_of(question):
    """The state tests of one population, whose markers' means are columns of a table."""

    def run(table, markers, **settings):
        summary = Summary.empty(len(table), ["all"], markers)
        summary.measured[:] = True
        for row, values in enumerate(table[markers].to_numpy()):
            summary.add(row, np.zeros(10, int), np.tile(values, (10, 1)))
        asked = question(table.drop(columns=markers).to_dict("list"), **settings)
        return compare(*asked, {"label": summary}).state

    return run


@pytest.mark.parametrize(
    ("case", "settings"),
    [
        ("change", CHANGE),
        ("arms", {"column": "arm", "covariates": "visit"}),
        ("arms", {"formula": "~ arm + visit", "term": "arm"}),
    ],
)
def test_a_complete_trial_equals_lme4(state_of, case, settings):
    ours, theirs = (
        state_of(oracle("trial"), ["value"], **settings),
        oracle("lme4").set_index("case"),
    )
    assert ours["effect"].item() == pytest.approx(theirs["effect"][case], rel=1e-6)
    assert ours["p"].item() == pytest.approx(theirs["p"][case], rel=1e-3)


@pytest.mark.parametrize(
    ("case", "settings"),
    [
        ("change, missing", {"formula": "~ arm * visit + age", "term": "arm:visit"}),
        ("arms, missing", {"column": "arm", "covariates": ["visit", "age"]}),
    ],
)
def test_with_missed_visits_it_is_close_to_lme4(state_of, case, settings):
    table = state_of(oracle("trial").query("kept == 1"), ["value"], **settings)
    ours, theirs = table.sort_values("contrast").iloc[0], oracle("lme4").set_index("case").loc[case]
    assert ours["effect"] == pytest.approx(theirs["effect"], abs=0.25 * theirs["se"])
    assert ours["ci_high"] - ours["effect"] == pytest.approx(2.08 * theirs["se"], rel=0.3)


def test_three_visits_are_tested_together_as_in_lme4(state_of):
    table = state_of(oracle("trial"), ["value"], formula="~ arm * visit", term="arm:visit")
    theirs = oracle("lme4").set_index("case")["p"]["any visit"]
    # Ours does not assume that all visits are equally correlated.
    assert 0.999 * theirs < table["p_any_group"][0] < 2 * theirs


def test_the_usual_workaround_gives_the_interaction(state_of):
    trial = oracle("trial").query("visit != 'wk8'")
    trial = trial.assign(dosed=((trial["arm"] == "drug") & (trial["visit"] == "wk4")).astype(int))
    table = state_of(trial, ["value"], column="dosed", covariates="visit", paired_by="donor")
    assert table["p"].item() == pytest.approx(oracle("lme4")["p"][0], rel=1e-3)


def test_variance_shares_equal_lme4s_components():
    trial, theirs = oracle("trial"), oracle("components")
    ours = variance_shares(trial[["value"]].to_numpy(), dict(trial[["donor", "visit"]].items()))
    # A component with n levels accounts for 1 - 1 / n of its variance in the sum of squares.
    squares = theirs["share"] * (1 - 1 / np.array([24, 3, 72]))
    np.testing.assert_allclose(ours, squares / squares.sum(), rtol=1e-3)


def test_cox_regression_equals_survivals(state_of):
    settings = {"time": "time", "event": "event", "covariates": "age", "strata": "site"}
    ours, theirs = state_of(oracle("survival"), ["first", "second"], **settings), oracle("cox")
    np.testing.assert_allclose(ours.sort_values("marker")[theirs.columns], theirs, rtol=1e-4)


def test_kaplan_meier_equals_survivals():
    cohort = oracle("survival")
    curve = survival_curve(cohort["time"].to_numpy(), cohort["event"].to_numpy())
    np.testing.assert_allclose(np.column_stack(curve)[1:], oracle("kaplan_meier"), atol=1e-9)


def test_abundance_scores_of_survival_use_log_rank_scores(question):
    time, event = [1, 2, 3, 4, 5, 6, 7], [1, 1, 0, 1, 1, 1, 0]
    (design,) = designs(*question({"t": time, "e": event}, time="t", event="e"))
    hazard = np.cumsum([1 / 7, 1 / 6, 0, 1 / 4, 1 / 3, 1 / 2, 0])
    np.testing.assert_allclose(design.tested.ravel(), event - hazard)
