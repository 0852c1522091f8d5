import numpy as np
import pytest

from cytovi_workflow.analyses.differential.design import (
    design_problems,
    designs,
    overall_design,
    with_panels,
)
from cytovi_workflow.config.differential import Comparison
from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.pipeline.safe_names import with_safe_names
from cytovi_workflow.sheets.levels import sheet_of
from sheet_rows import samples


def baseline(cohort, settings):
    """`a`, where the groups are letters and the settings name no level."""
    is_named = {"column", "test", "reference"} & set(settings)
    return {} if is_named or cohort[0].metadata["group"] != "a" else {"reference": "a"}


def design(cohort, **settings):
    (only,) = designs(
        sheet_of(cohort), Comparison(**{"column": "group"} | baseline(cohort, settings) | settings)
    )
    return only


def problem(cohort, model_covariates=(), **settings):
    comparison = Comparison(**{"column": "group"} | baseline(cohort, settings) | settings)
    (message,) = design_problems(cohort, {"q": comparison}, model_covariates)
    return message


def test_confounding_with_batch_is_refused_with_the_cross_table():
    cohort = samples(group="a a a a b b b b", batch="x x y y z z z z")
    for adjust in (True, False):
        message = problem(cohort, adjust_batch=adjust)
        assert "cannot be told from 'batch'" in message
        assert [line.split() for line in message.splitlines()[1:]] == [
            ["batch", "a", "b"],
            ["x", "2", "0"],
            ["y", "2", "0"],
            ["z", "0", "4"],
        ]


def test_one_batch_per_patient_is_not_confounding():
    found = design(samples(group="a a a b b b", batch="1 2 3 4 5 6"))
    assert "batch" not in found.terms
    assert "Not adjusted for batch" in found.notes[-1]
    one_run = samples(group="a a a b b b b b b b", batch="0 0 0 1 2 3 4 5 6 7")
    assert "cannot be told from 'batch'" in problem(one_run)


def test_files_of_one_donor_count_once():
    assert "'a' has 2 donors" in problem(samples(group="a a a a b b b", donor="1 1 2 2 3 4 5"))
    found = design(samples(group="a a a a b b b", donor="1 1 2 6 3 4 5"))
    assert found.total(np.arange(7.0)).tolist() == [1, 2, 3, 4, 5, 6]


def test_donors_in_both_groups_are_paired_without_being_asked():
    found = design(samples(group="a b a b a b a", donor="1 1 2 2 3 3 4"))
    assert found.pairing == "donor"
    assert found.rows.tolist() == [0, 1, 2, 3, 4, 5]
    assert "'s6'" in found.notes[0]


def test_several_groups_are_tested_against_the_rest_or_a_reference():
    sheet = sheet_of(samples(group="a a a b b b c c c _ NA"))

    def names(**settings):
        return [found.name for found in designs(sheet, Comparison(column="group", **settings))]

    assert names() == ["a vs b + c", "b vs a + c", "c vs a + b"]
    assert names(reference="a") == ["b vs a", "c vs a"]
    assert names(test=["a", "c"]) == ["a + c vs b"]
    assert overall_design(sheet, Comparison(column="group")).tested.shape == (9, 2)


@pytest.mark.parametrize(
    ("levels", "test"), [("no Yes", True), ("0.0 1.0", 1), ("ctrl Stim", "stim"), ("x NA", "NA")]
)
def test_a_level_is_found_however_it_is_typed(levels, test):
    reference, tested = levels.split()
    found = design(samples(group=f"{levels} " * 3), test=test, reference=reference)
    assert found.name == f"{tested} vs {reference}"
    assert found.group.tolist() == [0, 1] * 3


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"column": "grp"}, "'grp' is not a column"),
        ({"test": "c"}, "'c' is not a level of 'group'. There are: 'a', 'b'"),
        ({"test": "a", "reference": "A"}, "both the test and the reference"),
        ({"column": "typo", "test": "a"}, "holds both 'a' and 'A'"),
        ({"column": "group"}, "Which of 'a', 'b' in 'group' is the baseline?"),
        ({"column": "typo"}, "holds both"),
        ({"covariates": "sex"}, "cannot be told from 'sex'"),
        ({"covariates": "age"}, "should hold plain numbers, but has '>90'"),
        ({"column": "dose", "continuous": True}, "should hold plain numbers, but has '1,000'"),
        ({"model_covariates": ["Group"]}, "is a covariate of the model"),
        ({"paired_by": "age"}, "no value of 'age' is in both groups"),
    ],
)
def test_what_cannot_be_tested_is_named(settings, cause):
    cohort = samples(
        group="a a a b b b",
        typo="a a A b b b",
        sex="f f f m m m",
        age="30 41 52 63 74 >90",
        dose="1 2 3 4 5 1,000",
    )
    assert cause in problem(cohort, **settings)


def test_numbers_may_have_a_decimal_comma():
    found = design(samples(group="0,5 1.5 2 _ 4"), continuous=True)
    assert found.tested.ravel().tolist() == [0.5, 1.5, 2, 4]


def test_within_picks_samples():
    cohort = samples(group="a a a b b b a b", tissue="x x x x x x y y")
    assert design(cohort, within={"tissue": "x"}).rows.tolist() == [0, 1, 2, 3, 4, 5]


def test_any_name_gets_its_own_rule_and_folder():
    names = ["stim vs ctrl", "../up", "a/b", "a_b", "A_B", "{x}<logs>"]
    _, keys, folders, _ = zip(*with_safe_names(dict.fromkeys(names)), strict=True)
    assert all(f"compare_{key}".isidentifier() for key in keys)
    assert folders[0] == "stim vs ctrl"
    assert not any(set(folder) & set("/{<") or folder.startswith(".") for folder in folders)
    assert len({key.lower() for key in keys}) == len({name.lower() for name in folders}) == 6


def names(cohort, **settings):
    return [one.name for one in designs(sheet_of(cohort), Comparison(**settings))]


@pytest.mark.parametrize(
    ("baseline", "other"),
    [
        ("pre", "post"),
        ("Control", "case"),
        ("unstim", "LPS"),
        ("WT", "KO"),
        ("placebo", "drug"),
        ("NR", "R"),
        ("non-responder", "responder"),
        ("-", "+"),
        ("-", "LPS"),
        ("CMV-", "CMV+"),
        ("day2", "day10"),
        ("9", "10"),
    ],
)
def test_the_usual_baseline_is_the_reference(baseline, other):
    assert names(samples(group=f"{other} {baseline} " * 3), column="group") == [
        f"{other} vs {baseline}"
    ]


def test_several_levels_are_compared_with_a_usual_baseline():
    cohort = samples(group="R NR HD " * 3, visit="d14 d0 d7 " * 3, sign="++ - + " * 3)
    assert names(cohort, column="group") == ["NR vs HD", "R vs HD", "R vs NR"]
    assert set(names(cohort, column="visit")) >= {"d7 vs d0", "d14 vs d0"}
    assert names(cohort, column="sign") == ["+ vs -", "++ vs -"]


def test_a_dash_beside_controls_or_numbers_is_a_blank():
    cohort = samples(group="case ctrl " * 4 + "-", age="1 2 3 4 5 6 7 - 9")
    found = design(cohort, test="case", covariates="age")
    assert found.rows.tolist() == list(range(7))
    assert "with no 'age': 's7'" in found.notes[0]
    assert "1 samples, of '-'" in found.notes[-1]


@pytest.mark.parametrize("slip", ["tumuor", "tumor", "tummour", "tumoir", "tum our", "control"])
def test_a_misspelt_level_is_refused(slip):
    sheet = sheet_of(samples(group="tumour ctrl " * 4 + "x"))
    sheet["group"][-1] = slip
    for settings in ({}, {"test": "tumour"}, {"test": "tumour", "reference": "ctrl"}):
        with pytest.raises(WorkflowError, match=f"and '{slip}'|both '{slip}'"):
            designs(sheet, Comparison(column="group", **settings))
    pooled = Comparison(column="group", test=["tumour", slip], reference="ctrl")
    assert len(designs(sheet, pooled)[0].rows) == 9


@pytest.mark.parametrize("levels", ["Stim-A Stim-B Stim-C", "day1 day7 day8", "CR PD PR"])
def test_labels_that_differ_in_one_sign_are_no_misspelling(levels):
    test, reference, rare = levels.split()
    found = design(samples(group=f"{test} {reference} " * 3 + rare), test=test, reference=reference)
    assert f"of '{rare}'" in found.notes[-1]


def test_panels_and_technologies_are_taken_from_the_files():
    cohort = samples(group="case ctrl " * 4)
    asked = {"q": Comparison(column="group")}

    def measured(technologies, panels):
        return {f"s{i}": found for i, found in enumerate(zip(technologies, panels, strict=True))}

    assert (
        "told from 'technology'"
        in design_problems(cohort, asked, [], measured("cf" * 4, "1" * 8))[0]
    )
    assert "told from 'panel'" in design_problems(cohort, asked, [], measured("f" * 8, "12" * 4))[0]
    sheet = with_panels(sheet_of(cohort), measured("ccccffff", "11221111"))
    assert designs(sheet, asked["q"])[0].sentence.endswith("adjusted for technology and panel.")


def test_the_runs_of_an_anchor_are_one_donor():
    cohort = samples(group="a a a b b b b", anchor="_ _ _ _ x x x", batch="1 2 3 1 1 2 3")
    assert "'b' has 2 donors" in problem(cohort)


def test_donors_who_share_an_unadjusted_batch_count_as_one_block():
    found = design(samples(group="a a a a b b b b", batch="1 1 2 3 4 5 6 7"))
    assert found.block.tolist() == [0, 0, 1, 2, 3, 4, 5, 6]
