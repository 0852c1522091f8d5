import numpy as np
import pandas as pd
import pytest

from cytovi_workflow.analyses.differential.expression import differential_expression, draw_cells
from cytovi_workflow.config.differential import Expression
from cytovi_workflow.core.errors import WorkflowError


def test_samples_are_balanced_without_shrinking_to_the_smallest():
    obs = pd.DataFrame({"sample": np.repeat(["deep", "small", "tiny"], [5000, 100, 2])})
    rows = draw_cells(obs, np.ones(len(obs), bool), Expression(), np.random.default_rng(0))
    shares = obs["sample"][rows].value_counts(normalize=True)
    assert shares[["deep", "small", "tiny"]].tolist() == pytest.approx(
        [0.476, 0.476, 0.048], abs=0.02
    )
    assert len(set(rows[rows < 5000])) > 1500


def contrast(seed=0, **settings):
    obs = pd.DataFrame({"sample": "s", "cluster": list("012") * 200, "state": list("ab") * 300})
    mean = np.column_stack([np.tile([0.8, 0.2, 0.2], 200), np.tile([0.5, 0.25], 300)])
    measured = pd.DataFrame({"CD3": True, "CD25": obs["cluster"] == "0"})
    posterior = mean, np.full_like(mean, 0.005)
    return differential_expression(
        obs, posterior, measured, lambda z: z, Expression(**settings), seed
    )


def test_fold_changes_are_those_of_the_decoded_values():
    table = contrast(test=0, within={"state": "a"}).set_index("marker")
    assert table["contrast"].unique().tolist() == ["0 vs 1 + 2"]
    assert table["lfc_median"].to_dict() == pytest.approx({"CD3": 2, "CD25": 0}, abs=0.01)
    assert table["is_de_fdr_0.05"].to_dict() == {"CD3": True, "CD25": False}
    assert table.loc["CD25", ["imputed_test", "imputed_reference"]].tolist() == [0, 1]


def test_the_seed_decides_the_result():
    assert contrast().equals(contrast())
    assert not contrast().equals(contrast(seed=1))


def test_an_unknown_level_lists_the_known():
    with pytest.raises(WorkflowError, match="There are: '0', '1', '2'"):
        contrast(test="7")


def test_delta_is_the_fold_change_that_counts_and_pairs_the_number_drawn():
    def probability(**settings):
        table = contrast(test=0, within={"state": "a"}, **settings)
        return table.set_index("marker").loc["CD3", "proba_de"]

    # The true log2 fold change is 2.
    assert (probability(delta=1.5), probability(delta=2.5)) == (1, 0)
    halfway = probability(delta=2, pairs=101)
    assert 0.3 < halfway < 0.7 and 101 * halfway == pytest.approx(round(101 * halfway))
