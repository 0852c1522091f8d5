import numpy as np
import pytest

from cytovi_workflow.analyses.differential.design import design_problems, designs, overall_design
from cytovi_workflow.config.differential import Comparison
from cytovi_workflow.pipeline.safe_names import with_safe_names
from cytovi_workflow.sheets.levels import sheet_of
from cytovi_workflow.sheets.samples import Sample


def samples(**columns):
    """Each column is a string of words, one per sample; `_` is a blank."""
    rows = zip(*(text.split() for text in columns.values()), strict=True)
    found = []
    for number, row in enumerate(rows):
        cells = {name: cell.strip("_") for name, cell in zip(columns, row, strict=True)}
        names = dict.fromkeys(["name", "key", "stem", "file"], f"s{number}")
        found.append(Sample(**names, batch=cells.pop("batch", "all"), metadata=cells))
    return found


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
    assert "Not adjusted for batch" in found.notes[0]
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
