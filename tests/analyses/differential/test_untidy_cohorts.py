"""Whatever the sheet, a comparison is refused with a reason or gives valid tables and sentences."""

import numpy as np
import pytest

from cytovi_workflow.analyses.differential.results import compare
from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.populations.summary import Summary
from cytovi_workflow.report.sections.comparison_findings import findings

QUESTIONS = [
    {"column": "arm", "covariates": ["visit", "age"]},
    {"column": "visit", "interaction": {"column": "arm"}},
    {"column": "visit", "test": "d7", "interaction": {"column": "age", "continuous": True}},
    {"column": "age", "continuous": True, "paired_by": "batch"},
    {"formula": "~ arm / visit", "term": "arm:visit"},
    {"formula": "~ arm * visit * age", "term": "arm:visit:age"},
    {"time": "age", "event": "died", "covariates": "arm", "within": {"visit": "d0"}},
]


def untidy(rng):
    """Missed visits, blanks, empty files, absent populations and markers that some files lack."""
    donor, visit = np.divmod(np.flatnonzero(rng.random(3 * rng.integers(8, 30)) < 0.85), 3)
    of_donor = {"arm": 2, "batch": rng.choice([1, 3, 40]), "age": 60, "died": 2}
    columns = {name: rng.integers(top, size=30)[donor] for name, top in of_donor.items()}
    columns |= {"donor": donor, "visit": np.array(["d0", "d7", "d28"])[visit]}
    columns["age"] = np.where(donor == 3, "NA", columns["age"].astype(str))
    summary = Summary.empty(len(donor), list("01234"), ["CD3", "constant", "partial"])
    summary.measured[:] = True
    summary.measured[:, 2] = rng.random(len(donor)) < 0.5
    for row, size in enumerate(rng.choice([0, 3, 200, 2000], len(donor), p=[0.05, 0.05, 0.5, 0.4])):
        weights = np.array([1, 1, 0.01, donor[row] == 0, 0]) * rng.lognormal(0, 0.5, 5)
        codes = rng.choice(5, size, p=weights / weights.sum())
        summary.add(row, codes, rng.normal(1, [1, 0, 1], (size, 3)))
    return columns, summary


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("settings", QUESTIONS)
def test_results_are_valid_or_refused(question, settings):
    answered = 0
    for seed in range(6):
        columns, summary = untidy(np.random.default_rng(seed))
        try:
            result = compare(*question(columns, fdr=0.5, **settings), {"cluster": summary})
        except WorkflowError:
            continue
        answered += 1
        for table in (result.abundance.dropna(subset="p"), result.state):
            assert table.eval("0 <= p <= fdr <= 1 and ci_low <= effect <= ci_high").all()
        assert (result.state.query("marker == 'constant'")["p"] > 0.99).all()
        assert result.abundance.query("population == '4'")["p"].isna().all()
        assert "nan" not in str(findings(result))
    assert answered >= 3
