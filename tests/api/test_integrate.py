import subprocess
import sys

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import cytovi_workflow as cw
from cytovi_workflow.core.errors import WorkflowError

SHORT = {"training": {"steps": 10}}


@pytest.fixture
def small(foreign):
    """One panel, without its blank markers."""
    adata = foreign[foreign.obs["tube"].str.endswith("P1")][::3]
    return adata[:, ~np.isnan(adata.X[0])].copy()


def test_importing_the_package_loads_no_library():
    code = "import sys, cytovi_workflow; print(*{'numpy', 'pydantic'} & set(sys.modules))"
    assert not subprocess.check_output([sys.executable, "-c", code], text=True).strip()


def test_the_named_column_is_corrected_and_gaps_are_filled(foreign, integrated):
    adata, _ = integrated
    truth, gaps = adata.layers["truth"], np.isnan(adata.X)

    def between_runs(values):
        error = pd.DataFrame(values - truth).groupby(adata.obs["run"].to_numpy()).mean()
        return error.diff().abs().iloc[1].mean()

    assert between_runs(np.where(gaps, np.nan, adata.layers["corrected"])) < 0.5 * between_runs(
        adata.X
    )
    np.testing.assert_array_equal(adata.layers["imputed"][~gaps], foreign.X[~gaps])
    assert np.corrcoef(adata.layers["imputed"][gaps], truth[gaps])[0, 1] > 0.8
    pd.testing.assert_frame_equal(adata.obs, foreign.obs)
    np.testing.assert_array_equal(adata.X, foreign.X)


def test_a_saved_model_gives_the_same_for_one_tube_with_shuffled_markers(
    foreign, integrated, tmp_path
):
    adata, model = integrated
    model.save(tmp_path)
    rows = (foreign.obs["tube"] == "D03_P2").to_numpy()
    tube = foreign[rows, ::-1].copy()
    cw.tl.Model.load(tmp_path).apply(tube, batch_key="run")
    np.testing.assert_allclose(tube.obsm["X_CytoVI"], adata.obsm["X_CytoVI"][rows], atol=1e-4)
    expected = adata.layers["corrected"][rows, ::-1]
    np.testing.assert_allclose(tube.layers["corrected"], expected, atol=1e-4)


def test_scvi_tools_gives_the_same_latent(integrated):
    adata, model = integrated
    latent = model.to_scvi(adata).get_latent_representation()
    np.testing.assert_allclose(latent, adata.obsm["X_CytoVI"], atol=1e-4)


def test_the_result_can_be_saved_and_used_again(integrated, tmp_path):
    adata, model = integrated
    adata.copy().write_h5ad(tmp_path / "a.h5ad")
    again = anndata.read_h5ad(tmp_path / "a.h5ad")
    del again.obsm["X_CytoVI"]
    model.apply(again)
    np.testing.assert_allclose(again.obsm["X_CytoVI"], adata.obsm["X_CytoVI"], atol=1e-5)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("form", ["sparse", "view", "layer", "scatter", "other_batch", "names"])
def test_the_form_of_the_anndata_changes_nothing(small, form):
    other, options = small.copy(), {}
    if form == "sparse":
        other.X = sparse.csc_matrix(other.X.astype(float))
    elif form == "view":
        other = anndata.concat([small, small], index_unique="-")[: len(small)]
    elif form == "layer":
        other.layers["arcsinh"], other.X, options = other.X, np.sinh(other.X), {"layer": "arcsinh"}
    elif form == "scatter":
        extra = other.to_df().assign(**{"FSC-A": 1e5, "Time": np.arange(len(other))})
        other = anndata.AnnData(extra.iloc[:, np.r_[-2, 0 : small.n_vars, -1]], other.obs)
    elif form == "other_batch":
        other.obs["batch"] = np.arange(len(other)) % 3
    else:
        other.obs_names = ["cell"] * len(other)
    cw.tl.integrate(small, batch_key="run", **SHORT)
    cw.tl.integrate(other, batch_key="run", **SHORT, **options)
    np.testing.assert_array_equal(other.obsm["X_CytoVI"], small.obsm["X_CytoVI"])
    corrected = other.to_df("corrected")
    np.testing.assert_array_equal(corrected[small.var_names], small.layers["corrected"])
    assert form != "scatter" or (corrected["FSC-A"] == 1e5).all()


def test_a_missing_batch_column_is_not_silent(small):
    with pytest.warns(UserWarning, match="batch_key.*'run'"):
        cw.tl.integrate(small, **SHORT)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch_key": "Run"}, "batch_key='Run' is not a column.*'run'"),
        ({"batch_key": "blank"}, r"obs\['blank'\] is blank for 1 cells"),
        ({"layer": "raw"}, "layer='raw' is not in"),
        ({"markers": ["CD3", "CD999"]}, "lacks 'CD999'"),
        ({"training": {"step": 10}}, "did you mean 'steps'"),
        ({"model": {"continuous_covariates": ["blank"]}}, "covariate 'blank' is blank"),
        ({"model": {"continuous_covariates": ["donor"]}}, "must hold only numbers"),
        ({"layer": "infinite"}, "infinite values"),
        ({"layer": "holes"}, "different patterns|No marker is measured in every"),
    ],
)
def test_bad_input_is_explained_and_changes_nothing(small, options, message):
    small.obs["blank"] = [np.nan, *[1] * (len(small) - 1)]
    small.layers["infinite"] = np.where(small.X.max() == small.X, np.inf, small.X)
    holes = np.random.default_rng(0).random(small.shape) < 0.2
    small.layers["holes"] = np.where(holes, np.nan, small.X)
    with pytest.raises(WorkflowError, match=message):
        cw.tl.integrate(small, **{"batch_key": "run"} | options)
    assert not small.uns and not small.obsm


@pytest.mark.parametrize("method", ["quantile", "zscore"])
def test_expression_finds_the_markers_of_b_cells(small, method):
    model = cw.tl.integrate(small, "run", scaling={"method": method}, training={"steps": 200})
    table = cw.tl.expression(small, model, "population", test="B")
    changes = table.set_index("marker")["lfc_median"]
    assert set(changes.nlargest(2).index) == {"CD19", "HLA-DR"} and changes["CD3"] < -1
    assert cw.pl.fold_changes(table).get_xticklabels()[0].get_text() == changes.abs().idxmax()


def test_a_failed_stain_stays_in_x_but_is_not_tested():
    adata = cw.io.simulate_cells(12, 3, 1, events=200)
    failed = (adata.obs["batch"] == "run1").to_numpy()
    adata.X[failed, adata.var_names.get_loc("CD4")] = 0
    cw.tl.integrate(adata, **SHORT)
    assert not adata[failed, "CD4"].X.any()
    result = cw.tl.compare(adata, "condition", populations="population")
    measured = pd.DataFrame(result.summaries["population"].measured, columns=adata.var_names)
    assert measured.sum().to_dict() == dict.fromkeys(adata.var_names, 12) | {"CD4": 8}


def test_batches_never_stand_in_for_samples_in_a_test(foreign):
    with pytest.raises(WorkflowError, match=r"no column 'sample'.*sample_key.*'tube'"):
        cw.tl.compare(foreign, "condition", populations="population", batch_key="run")
