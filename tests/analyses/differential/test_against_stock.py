import numpy as np
import pandas as pd
import pytest
import scvi

from cytovi_workflow.analyses.differential import stock_score
from cytovi_workflow.analyses.differential.design import designs
from cytovi_workflow.analyses.differential.expression import decoder_of, differential_expression
from cytovi_workflow.config.differential import Expression
from cytovi_workflow.config.model import Outputs, Recipe
from cytovi_workflow.model.fit import fit
from cytovi_workflow.model.stock import stock_model
from cytovi_workflow.simulate.design import crossed_design
from cytovi_workflow.simulate.memory import simulate_cells

SIDES = {"test": "Classical monocyte", "reference": "CD4 T"}


@pytest.fixture(scope="module", params=[1, 2], ids=["one batch", "two batches"])
def cells(request):
    return simulate_cells(crossed_design(donors=8, batches=request.param, panels=1), events=300)


def fitted(cells, scaling):
    return fit(cells, Recipe(scaling={"method": scaling}, training={"steps": 300}))


@pytest.fixture(scope="module")
def model(cells):
    return fitted(cells, "minmax")


@pytest.fixture(scope="module")
def stock(cells, model):
    stock = stock_model(cells, model, model.inputs.recipe)
    stock.sample_key = "sample"
    return stock


def expression(cells, model, decode):
    measured = pd.DataFrame(~np.isnan(cells.X), columns=cells.var_names)
    settings = Expression(column="population", balance_samples=False, **SIDES)
    table = differential_expression(
        cells.obs, model.posterior(cells), measured, decode, settings, 0
    )
    return table.set_index("marker").loc[cells.var_names]


@pytest.mark.parametrize(("merge_above", "tolerance"), [(stock_score.MERGE_ABOVE, 0.01), (0, 0.1)])
def test_the_stock_score_equals_stocks(
    cells, model, stock, question, monkeypatch, merge_above, tolerance
):
    monkeypatch.setattr(stock_score, "MERGE_ABOVE", merge_above)
    expected = stock.differential_abundance(groupby="condition")["DA_case"]
    sample = cells.obs["sample"].cat.codes.to_numpy()
    groups = cells.obs["condition"].groupby(sample).first()
    (design,) = designs(*question({"group": list(groups)}, test="case"))
    mean, sd = model.posterior(cells)
    scores = stock_score.SampleDensities(mean, sd, sample, len(groups)).scores(design, mean)
    assert np.quantile(np.abs(scores - expected), 0.99) < tolerance
    assert np.corrcoef(scores, expected)[0, 1] > 0.999


def test_differential_expression_agrees_with_stocks(cells, model, stock):
    scvi.settings.seed = 0
    expected = stock.differential_expression(
        groupby="population",
        group1=SIDES["test"],
        group2=SIDES["reference"],
        balance_samples=False,
        batch_correction=True,
        silent=True,
    ).loc[cells.var_names]
    ours = expression(cells, model, model.decode_common)
    # Stock pools the batches' ratios, and we average their values first.
    slack = cells.obs["batch"].nunique()
    for column, tolerance in {"proba_de": 0.05, "lfc_median": 0.08, "scale1": 0.01}.items():
        np.testing.assert_allclose(ours[column], expected[column], atol=slack * tolerance)


@pytest.mark.parametrize("cells", [2], indirect=True)
def test_z_scores_give_the_fold_changes_of_the_default_scaling(cells):
    default, zscored = fitted(cells, "quantile"), fitted(cells, "zscore")
    expected = expression(cells, default, default.decode_common)
    corrected = zscored.layers(cells, Outputs())["corrected"]
    ours = expression(cells, zscored, decoder_of(zscored, corrected))
    np.testing.assert_allclose(
        ours[["scale1", "scale2"]], expected[["scale1", "scale2"]], atol=0.08
    )
    assert ours.loc["CD14", "lfc_median"] > 1 > -1 > ours.loc["CD3", "lfc_median"]
