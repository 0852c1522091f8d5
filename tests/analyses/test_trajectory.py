import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr
from sklearn.neighbors import KNeighborsRegressor

import cytovi_workflow as cw
from cytovi_workflow.analyses.trajectory.lineage import trace_lineage
from cytovi_workflow.analyses.trajectory.markers import fit_trends, rank_drivers
from cytovi_workflow.config.analyses import Trajectory
from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.pipeline.steps import trajectory
from cytovi_workflow.simulate.design import crossed_design
from cytovi_workflow.simulate.lineage import BACKBONE, FATES, drivers
from cytovi_workflow.simulate.memory import simulate_cells

pytestmark = pytest.mark.filterwarnings("ignore:Using .sklearn. backend", "ignore:Changing the sp")
SETTINGS = Trajectory(start="stem", ends=FATES, cells=1500)


@pytest.fixture(scope="module")
def atlas():
    """12 panels and 350 markers, imputed by neighbours so that no model is trained."""
    cells = simulate_cells(crossed_design(1, 1, 12), tissue="lineage", events=300, batch_effect=0)
    filled, backbone = cells.X.copy(), cells[:, BACKBONE].X
    for rows in cells.obs.groupby("panel", observed=True).indices.values():
        own = np.isfinite(cells.X[rows[0]])
        guess = KNeighborsRegressor(15).fit(backbone[rows], cells.X[rows][:, own]).predict(backbone)
        filled[:, own] = np.where(np.isnan(filled[:, own]), guess, filled[:, own])
    cells.layers["corrected"] = filled
    cells.obs["predicted_label"] = cells.obs["population"]
    return cells


@pytest.fixture(scope="module")
def results(atlas, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trajectory")
    atlas.write_h5ad(folder / "cells")
    (folder / "cell_types").write_text("cluster\tcell_type\n0\tunassigned\n")
    names = ["cells", "cell_types", "columns", "table", "drivers", "trends", "section"]
    trajectory.run(**{name: folder / name for name in names}, settings=SETTINGS, seed=0)
    return folder


@pytest.mark.parametrize("column", ["pseudotime_palantir", "pseudotime_dpt"])
def test_pseudotime_follows_the_truth(atlas, results, column):
    found = pd.read_parquet(results / "columns")[column]
    assert spearmanr(found, atlas.obs["pseudotime"]).statistic > 0.9


def test_fates_are_open_at_the_start_and_sealed_at_the_ends(atlas, results):
    cells = pd.read_parquet(results / "columns")
    lymphoid = cells["fate_Lymphoid"].groupby(atlas.obs["population"], observed=True).mean()
    assert lymphoid["Lymphoid"] > 0.95 and lymphoid["Myeloid"] < 0.05
    assert 0.2 < lymphoid["Stem"] < 0.8
    np.testing.assert_allclose(cells["fate_Lymphoid"] + cells["fate_Myeloid"], 1, atol=1e-3)


def test_planted_drivers_rank_on_top(results):
    table = pd.read_csv(results / "drivers", sep="\t")
    for fate, planted in drivers(350).items():
        assert set(table[table["fate"] == fate]["marker"][: len(planted)]) == set(planted)


def test_excluded_cells_are_blank_and_one_end_is_certain(atlas):
    settings = Trajectory(
        start="Stem", ends="Myeloid", exclude=["Lymphoid", "Early lymphoid"], cells=400
    )
    lineage = trace_lineage(atlas, atlas.obs["population"], settings, 0)
    left_out = atlas.obs["population"].isin(settings.exclude)
    assert (lineage.cells["pseudotime"].isna() == left_out).all()
    assert (lineage.cells["fate_Myeloid"][~left_out] == 1).all()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"start": ["Stam"]}, "There are: .*'Stem'"),
        ({"ends": ["Stem"]}, "more than once"),
        ({"exclude": ["Progenitor", "Early lymphoid"]}, "not one continuum"),
    ],
)
def test_impossible_lineages_are_refused(atlas, changes, message):
    with pytest.raises(WorkflowError, match=message):
        trace_lineage(atlas, atlas.obs["population"], SETTINGS.model_copy(update=changes), 0)


def test_imputed_values_decide_neither_drivers_nor_trends():
    random = np.random.default_rng(0)
    time = random.random(4000)
    measured = random.random((4000, 2)) < 0.3
    truth = np.column_stack([np.sin(3 * time) + time, np.zeros(4000)])
    misleading = np.column_stack([np.zeros(4000), 5 * time])
    values = np.where(measured, truth + random.normal(0, 0.2, truth.shape), misleading)
    given = (
        pd.DataFrame(values, columns=["real", "noise"]),
        measured,
        pd.DataFrame({"end": np.ones(4000)}),
        time,
    )
    assert list(rank_drivers(*given)["marker"]) == ["real", "noise"]
    trend = fit_trends(*given).query("marker == 'real'")
    error = trend["value"] - np.sin(3 * trend["pseudotime"]) - trend["pseudotime"]
    assert error.abs().max() < 0.06
    assert (error.abs() < 3 * trend["standard_error"]).mean() > 0.9


def test_a_notebook_gets_the_steps_numbers_and_figures(atlas, results):
    adata = atlas.copy()
    lineage = cw.tl.trajectory(adata, "population", start="stem", ends=FATES, cells=1500)
    expected = pd.read_parquet(results / "columns")
    pd.testing.assert_frame_equal(adata.obs[expected.columns], expected, atol=1e-5)
    assert cw.pl.diffusion_map(lineage)[1].get_title() == "Palantir pseudotime"
    best = lineage.drivers.query("rank == 1").set_index("fate")["marker"]
    assert cw.pl.drivers(lineage)[0].get_yticklabels()[-1].get_text() == best[FATES[0]]
    assert set(best) <= {axes.get_title() for axes in cw.pl.trends(lineage)}
    assert [axes.get_title() for axes in cw.pl.trend_heatmap(lineage)] == list(FATES)


def test_the_chosen_pseudotime_and_neighbours_are_used(atlas, results):
    settings = SETTINGS.model_copy(update={"pseudotime": "dpt", "neighbours": 15})
    cells = trace_lineage(atlas, atlas.obs["population"], settings, 0).cells
    np.testing.assert_array_equal(cells["pseudotime"], cells["pseudotime_dpt"])
    assert not np.allclose(cells["dc1"], pd.read_parquet(results / "columns")["dc1"], atol=1e-3)
    assert spearmanr(cells["pseudotime"], atlas.obs["pseudotime"]).statistic > 0.9
