import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy.stats import wasserstein_distance

from cytovi_workflow.config.model import Outputs, Recipe, Training
from cytovi_workflow.model import draws
from cytovi_workflow.model.fit import fit
from cytovi_workflow.report.sections.coexpression import changed_pairs

COUNT = 8000


@pytest.fixture
def t_cells():
    """CD4 and CD8: the truth, and the best prediction from a backbone that shows only T cells."""
    random = np.random.default_rng(0)
    is_t, is_cd4 = random.random((2, COUNT, 1)) < 0.5
    truth = 4 * is_t * np.c_[is_cd4, ~is_cd4] + random.normal(0, 0.3, (COUNT, 2))
    return np.float32(truth), np.float32(2 * is_t + random.normal(0, 0.05, (COUNT, 2)))


def test_draws_keep_exclusive_markers_apart(t_cells):
    (truth, predicted), random = t_cells, np.random.default_rng(0)
    tables = draws.fit_draws(predicted[::2], truth[::2], random)
    positive = draws.draw(tables, predicted[1::2], random) > 2
    assert positive.mean(axis=0) == pytest.approx([0.25, 0.25], abs=0.03)
    assert positive.all(axis=1).mean() < 0.02

    # A stored model of format 1 has no examples, and draws each marker on its own.
    stored = {name: tables[name] for name in ("draw_edges", "draw_values")}
    positive = draws.draw(stored, predicted[1::2], random) > 2
    assert positive.all(axis=1).mean() == pytest.approx(0.125, abs=0.02)


def test_coexpression_that_the_means_invent_is_named(t_cells):
    truth, predicted = t_cells
    measured = np.ones((COUNT, 3), dtype=bool)
    measured[::2, :2] = False
    unrelated = np.random.default_rng(1).normal(size=COUNT)
    values = pd.DataFrame(np.where(measured[:, :2], truth, predicted), columns=["CD4", "CD8"])
    (pair,) = changed_pairs(values.assign(CD45=unrelated), measured).to_numpy().tolist()
    expected = [np.corrcoef(part.T)[0, 1] for part in (truth[1::2], predicted[::2])]
    assert pair == pytest.approx(["CD4", "CD8", *expected])
    assert changed_pairs(pd.DataFrame(truth), measured[:, :2]).empty


def test_draws_have_the_distribution_of_their_own_batch():
    random, row = np.random.default_rng(0), np.arange(4000)
    batch, lacks = row % 2, row % 4 > 1
    values = random.normal(size=(4000, 5)) + 4 * random.integers(2, size=(4000, 1))
    values[:, 4] = random.normal(3 * batch, 0.2 + batch)
    obs = pd.DataFrame({"sample": row % 4, "batch": batch, "panel": lacks}).astype(str)
    given = np.where(np.outer(lacks, np.arange(5) == 4), np.nan, values).astype(np.float32)
    cells = AnnData(given, obs=obs.rename(index=str))
    model = fit(cells, Recipe(training=Training(steps=100)))
    drawn = model.layers(cells, Outputs(imputed_draw=True))["imputed_draw"]
    for rows in (lacks & (batch == 0), lacks & (batch == 1)):
        assert wasserstein_distance(drawn[rows, 4], values[rows, 4]) < 0.2
