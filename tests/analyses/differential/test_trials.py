"""Designs with visits, formulas and survival: their sentences, and what is refused."""

import pytest

from cytovi_workflow.analyses.differential.design import design_problems, designs
from cytovi_workflow.config.differential import Comparison
from cytovi_workflow.sheets.levels import comparison_sheet, sheet_of
from sheet_rows import samples

TRIAL = samples(
    donor=" ".join(f"d{number // 2}" for number in range(16)),
    arm="drug " * 8 + "placebo " * 8,
    visit="pre post " * 8,
    age=" ".join(str(30 + (number // 2) ** 2) for number in range(16)),
    died="1 1 " * 7 + "0 0",
    status="2 2 " * 7 + "1 1",
)


@pytest.mark.parametrize(
    ("settings", "sentence"),
    [
        (
            {"column": "visit", "interaction": {"column": "arm"}, "covariates": "age"},
            "A positive effect means that post minus pre is greater in drug than in placebo, in 8 "
            "donors (pre, placebo: 4; post, placebo: 4; pre, drug: 4; post, drug: 4), paired by "
            "donor, with no covariates.",
        ),
        (
            {"formula": "~ arm * visit", "term": "arm:visit", "within": {"batch": "all"}},
            "A positive effect means that post minus pre is greater in drug than in placebo, in 8 "
            "donors (pre, placebo: 4; post, placebo: 4; pre, drug: 4; post, drug: 4), where batch "
            "is all, paired by donor, with no covariates.",
        ),
        (
            {"formula": "~ arm * visit + age", "term": "arm"},
            "A positive effect is higher in drug (4 donors) than in placebo (4 donors), where "
            "visit is pre, with a random effect for each donor's samples, adjusted for visit "
            "and age.",
        ),
        (
            {"time": "age", "event": "died", "strata": "arm", "within": {"visit": "pre"}},
            "A positive effect is a higher hazard of died over age, in 8 donors with 7 events, "
            "where visit is pre, stratified by arm, with no covariates.",
        ),
    ],
)
def test_a_sentence_says_what_was_compared(settings, sentence):
    assert [one.sentence for one in designs(sheet_of(TRIAL), Comparison(**settings))] == [sentence]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"formula": "~ arm + visit", "term": "arm:visit"}, "is not a term of the formula"),
        ({"formula": "~ arm + sex", "term": "arm"}, "'sex' is not a column"),
        ({"formula": "~ arm + (1 | donor)", "term": "arm"}, "Leave the random effect out"),
        ({"formula": "age ~ arm", "term": "arm"}, "nothing before the ~"),
        ({"formula": "~ arm +* visit", "term": "arm"}, "is not a formula"),
        ({"formula": "~ arm + donor", "term": "arm"}, "cannot be told from 'donor'"),
        ({"formula": "~ arm", "term": "arm", "reference": "sham"}, "'sham' is not a level"),
        ({"column": "visit", "interaction": {"column": "died"}}, "'0' has 1 donors"),
        ({"time": "age", "event": "status"}, "1 for an event and 0 for censoring, but has '2'"),
        ({"time": "age", "event": "died", "covariates": "visit"}, "choose one visit"),
        ({"time": "age", "event": "died", "within": {"arm": "drug"}}, "needs 5"),
    ],
)
def test_a_trial_that_cannot_be_estimated_is_refused(settings, cause):
    (message,) = design_problems(TRIAL, {"q": Comparison(**settings)}, [])
    assert cause in message


@pytest.mark.parametrize("code", ["open({!r}, 'w')", "{{open({!r}, 'w')}}", "C(open({!r}, 'w'))"])
def test_a_formula_is_never_run(tmp_path, code):
    code = code.format(str(tmp_path / "made"))
    for formula, term in [(f"~ arm + {code}", "arm"), ("~ arm", code)]:
        (message,) = design_problems(TRIAL, {"q": Comparison(formula=formula, term=term)}, [])
        assert "cannot compute" in message
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"time": "t"},
        {"formula": "~ a"},
        {"column": "a", "term": "a"},
        {"column": "a", "time": "t"},
    ],
)
def test_the_keys_of_one_kind_of_comparison_go_together(settings):
    with pytest.raises(ValueError, match=r"give one of|needs|does not go with"):
        Comparison(**settings)


def test_a_formula_takes_its_columns_from_the_sheet():
    asked = Comparison(formula="~ Arm * log2(`age`)", term="arm")
    assert set(comparison_sheet(TRIAL, asked)) == {
        "sample",
        "batch",
        "panel",
        "donor",
        "arm",
        "age",
    }


def test_controls_with_one_sample_stay_beside_paired_patients():
    cohort = samples(group="pre post " * 5 + "healthy " * 3, donor="1 1 2 2 3 3 4 4 5 5 6 7 8")
    asked = Comparison(formula="~ group", term="group", reference="healthy")
    post, _ = designs(sheet_of(cohort), asked)
    assert post.sentence.startswith(
        "A positive effect is higher in post (5 donors) than in healthy (3"
    )
    assert "with a random effect" in post.sentence


def test_survival_says_when_it_pools_a_donors_samples():
    (design,) = designs(sheet_of(TRIAL), Comparison(time="age", event="died"))
    assert design.notes[0].startswith("Each donor's several samples were pooled")
