from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData

from cytovi_workflow.benchmark.comparators import cytonorm
from cytovi_workflow.benchmark.comparators.base import Options
from cytovi_workflow.config.benchmark import Integration


def test_it_matches_cytonormpy_given_the_same_clusters():
    table = pd.read_csv(Path(__file__).parent / "oracle/cytonorm.tsv", sep="\t")
    batch, control, cluster = table[["batch", "control", "cluster"]].to_numpy().T
    values, expected = table[["a", "b"]].to_numpy(), table[["new_a", "new_b"]].to_numpy()
    error = np.abs(cytonorm.normalise(values, batch, control == 1, cluster) - expected)
    assert np.abs(values - expected).mean() > 0.2
    assert error.mean() < 0.003
    # Beyond the last quantile, the two curves can leave at different slopes.
    assert np.quantile(error, 0.99) < 0.02


@pytest.mark.parametrize(
    ("anchors", "expected"),
    [
        (["x", "", "x", "", "x", ""], [1, 0, 1, 0, 1, 0]),
        (["x", "y", "x", "y", "x", None], [1, 0, 1, 0, 1, 0]),
        (["x", "", "x", "", "", ""], [1, 0, 1, 0, 1, 1]),
        (["x", "", "y", "", "z", ""], [1, 1, 1, 1, 1, 1]),
    ],
)
def test_controls_are_the_anchors_that_most_batches_ran(anchors, expected):
    obs = pd.DataFrame({"batch": list("aabbcc"), "anchor": anchors}, dtype="category")
    assert cytonorm.control_cells(obs.rename(index=str)).tolist() == expected


def test_anchors_keep_a_difference_between_patients_and_remove_one_per_type():
    random, row = np.random.default_rng(0), np.arange(8000)
    batch, kind, patient = row % 2, row // 2 % 2, row >= 4000
    values = random.normal(size=(8000, 3)) + 12 * np.outer(kind, [1, 0, 0])
    values[:, 1] += batch * (2 * kind - 1)
    values[:, 2] += batch * patient
    obs = pd.DataFrame({"batch": batch, "anchor": np.where(patient, "", "control")})
    cells = AnnData(values, obs=obs.rename(index=str))
    result = cytonorm.integrate(cells, Options(settings=Integration(cytonorm_clusters=2)))

    def shift(values):
        return np.diff(pd.DataFrame(values[patient & (kind == 1)]).groupby(batch[:2000]).mean().T)

    kept = (shift(result.after) / shift(result.before)).ravel()
    assert kept[1:] == pytest.approx([0, 1], abs=0.15)
