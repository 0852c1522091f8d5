"""The correction alone, on made-up cells with known truth and on real cells with planted faults."""

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData

from cytovi_workflow.cohort.model_sample import model_samples
from cytovi_workflow.config.model import Model, Outputs, Recipe, Training
from cytovi_workflow.model.correction.correction import Correction
from cytovi_workflow.model.correction.curves import Curves
from cytovi_workflow.model.correction.signal import without_failed_stains
from cytovi_workflow.model.fit import fit
from cytovi_workflow.model.layout import Layout
from cytovi_workflow.sheets.samples import Sample

MARKERS = ["CD3", "CD4", "CD8", "CD19", "CD20", "CD14", "CD45", "CD69"]
TYPES = {
    "CD4 T": [4, 4, 0, 0, 0, 0, 5, 0],
    "CD8 T": [4, 0, 4, 0, 0, 0, 5, 0],
    "B": [0, 0, 0, 4, 4, 0, 5, 3],
    "Monocyte": [0, 2, 0, 0, 0, 4, 4.5, 0],
    "tumour": [0, 0, 1.8, 4, 4, 0, 4, 3],
}
HEALTHY = [0.4, 0.25, 0.15, 0.2, 0]


def cohort(batches, shares=(), raised=(), seed=0, **columns):
    """Counts, with a gain per batch and marker. `raised` adds to CD69 in a sample's CD4 T cells."""
    rng, count = np.random.default_rng(seed), 800
    gains = {name: np.exp(rng.normal(0, 0.4, len(MARKERS))) for name in dict.fromkeys(batches)}
    values, truth, tables = [], [], []
    for index, batch in enumerate(batches):
        kind = rng.choice(list(TYPES), count, p=dict(shares).get(index, HEALTHY))
        level = np.array([TYPES[name] for name in kind]) + rng.normal(0, 0.35, (count, 8))
        level[kind == "CD4 T", -1] += dict(raised).get(index, 0)
        truth.append(level.clip(0))
        values.append(np.arcsinh(np.sinh(truth[-1]) * gains[batch]))
        own = {name: cells[index] for name, cells in columns.items()}
        tables.append(pd.DataFrame({"sample": f"s{index}", "batch": batch, "type": kind, **own}))
    obs = pd.concat(tables, ignore_index=True).rename(index=str).assign(technology="cytof")
    layers = {"truth": np.concatenate(truth)}
    return AnnData(
        np.float32(np.concatenate(values)), obs, pd.DataFrame(index=MARKERS), layers=layers
    )


def corrected(cells):
    layout = Layout.of(cells, Model())
    values = Correction.fit(cells, layout, 0).of_groups(cells.X, layout.group_codes(cells.obs))[0]
    return pd.DataFrame(values, cells.obs_names, cells.var_names)


def batch_gap(table, obs):
    means = table.groupby([obs["type"], obs["batch"]]).mean()
    return means.groupby("type").std().max(axis=None)


@pytest.mark.parametrize("seed", range(3))
def test_batches_of_other_composition_meet_and_counts_stay_counts(seed):
    few_t_cells = dict.fromkeys(range(3), (0.15, 0.15, 0.3, 0.4, 0))
    cells = cohort("aaabbbccc", few_t_cells, seed=seed)
    found = corrected(cells)
    assert batch_gap(found, cells.obs) < 0.25 * batch_gap(cells.to_df(), cells.obs)
    np.testing.assert_array_equal(np.sign(found), np.sign(cells.X))


def test_one_batch_is_left_exactly_as_measured():
    cells = cohort("aaa")
    model = fit(cells, Recipe(training=Training(steps=60)))
    np.testing.assert_array_equal(model.layers(cells, Outputs())["corrected"], cells.X)


@pytest.mark.parametrize("batches", ["aaaabbbb", "abcdefgh"])
@pytest.mark.parametrize("seed", range(2))
def test_one_patient_s_tumour_keeps_its_phenotype(batches, seed):
    cells = cohort(batches, {0: [0.15, 0.1, 0.03, 0.12, 0.6]}, seed=seed)
    own = (cells.obs["sample"] == "s0").to_numpy()
    means = corrected(cells).groupby(cells.obs["type"]).mean()
    measured = cells.to_df()[own].groupby(cells.obs["type"]).mean()
    kept = (means.loc["tumour"] - means.loc["B"]) / (measured.loc["tumour"] - measured.loc["B"])
    assert kept["CD8"] > 0.75
    assert kept["CD45"] > 0.7


def shift(cells, raised):
    t_cells = corrected(cells)["CD69"][cells.obs["type"] == "CD4 T"]
    means = t_cells.groupby(cells.obs["sample"].isin([f"s{n}" for n in raised])).mean()
    return means[True] - means[False]


@pytest.mark.parametrize("batches", ["aaaaaabbbbbb", "abcdefghijkl"])
def test_a_condition_s_shift_survives_unbalanced_batches(batches):
    cases = [0, 1, 2, 3, 4, 6]
    condition = ["case" if index in cases else "control" for index in range(12)]
    cells = cohort(batches, raised=dict.fromkeys(cases, 1), condition=condition)
    # Clipping at zero takes 0.14 of the shift, and the batches' mean gain is not quite 1.
    assert 0.8 < shift(cells, cases) < 1.05


@pytest.mark.parametrize("raised", [0.3, 1])
def test_anchors_keep_what_all_other_samples_of_a_batch_share(raised):
    cells = cohort("aaaabbbb", anchor=["ref", "", "", ""] * 2)
    is_case = cells.obs["sample"].isin(["s5", "s6", "s7"]).to_numpy()
    cells.X[is_case, MARKERS.index("CD45")] += raised
    blind = AnnData(cells.X, cells.obs.drop(columns="anchor"), cells.var)
    kept = [
        corrected(given)["CD45"].groupby(cells.obs["sample"]).mean() for given in (cells, blind)
    ]
    pinned, blind = (means["s5":].mean() - means[:"s3"].mean() for means in kept)
    assert pinned == pytest.approx(raised, rel=0.15)
    assert blind < 0.4 * raised


def test_a_condition_that_shares_no_batch_with_another_changes_nothing():
    cells = cohort("abcdef", condition=["x", "y"] * 3)
    blind = AnnData(cells.X, cells.obs.drop(columns="condition"), cells.var)
    np.testing.assert_array_equal(corrected(cells), corrected(blind))


def test_flow_joins_mass_cytometry():
    cells = cohort("aaabbb")
    flow = (cells.obs["batch"] == "b").to_numpy()
    noise = np.random.default_rng(0).normal(0, 0.3, cells.X.shape)
    cells.X[flow] = 500 * (cells.X + noise)[flow] + 200
    cells.obs.loc[flow, "technology"] = "flow"
    found = corrected(cells)
    assert batch_gap(found, cells.obs) < 0.15
    assert (found[~flow] - cells.X[~flow]).abs().mean(axis=None) < 0.05


def without_cd8(batches, cells_of="CD4 T|CD8 T|B|Monocyte"):
    cells = cohort(batches)
    cells = cells[(cells.obs["batch"] != "b") | cells.obs["type"].str.fullmatch(cells_of)].copy()
    failed = (cells.obs["batch"] == "b").to_numpy()
    cells.X[failed, 2] = np.arcsinh(np.random.default_rng(0).poisson(0.5, failed.sum()) / 5)
    return cells, failed


def test_a_failed_stain_is_not_measured_and_is_imputed():
    cells, failed = without_cd8("aabb")
    marked = without_failed_stains(cells, Model(), 0)
    assert (np.isnan(marked.X) == np.outer(failed, cells.var_names == "CD8")).all()
    assert marked.var["failed_in"].to_dict() == dict.fromkeys(MARKERS, "") | {"CD8": "b"}
    assert not np.isnan(cells.X).any()
    layers = fit(cells, Recipe(training=Training(steps=60))).layers(cells, Outputs())
    assert ((layers["imputed_sd"] > 0) == np.isnan(marked.X)).all()
    assert np.corrcoef(layers["corrected"][failed, 2], cells.layers["truth"][failed, 2])[0, 1] > 0.9
    assert layers["corrected"].min() == 0


@pytest.mark.parametrize("given", [("aabb", "CD4 T|B|Monocyte"), ("aab",)], ids=["absent", "lost"])
def test_absent_cells_or_one_donor_s_lost_antigen_are_flagged_and_not_lifted(given):
    cells, silent = without_cd8(*given)
    marked = without_failed_stains(cells, Model(), 0)
    assert not np.isnan(marked.X).any()
    assert marked.var.loc["CD8", "silent_in"] == "b"
    np.testing.assert_array_equal(corrected(cells)["CD8"][silent], cells.X[silent, 2])


@pytest.mark.parametrize("seed", range(5))
def test_any_fitted_curve_rises_and_interpolates_its_knots(seed):
    rng = np.random.default_rng(seed)
    source = np.float32(rng.gamma(2, size=(200, 3)))
    start = Curves.straight([source], np.ones((1, 3)), np.array([[seed % 2 == 0]]))
    target, weight = rng.normal(size=(2, 200, 3)) * 3
    curves = start.fitted(start.locate(source, 0), target, weight**2, np.full(1, 0.01))
    grid = np.float32(np.linspace(-3, 15, 500)[:, None] * np.ones(3))
    assert (np.diff(curves(grid, 0), axis=0) > 0).all()
    for marker, (knots, moves) in enumerate(zip(curves.knots[0], curves.moves[0], strict=True)):
        expected = grid[:, marker] + np.interp(grid[:, marker], knots, moves)
        np.testing.assert_allclose(curves(grid, 0)[:, marker], expected, atol=5e-3)


def test_renaming_conditions_or_donors_leaves_the_model_s_view_of_the_sheet():
    def view(conditions, donors, batches="aabb"):
        rows = enumerate(zip(batches, conditions, donors, strict=True))
        samples = [
            Sample(name=str(n), key="", stem="", file="", batch=batch, metadata=metadata)
            for n, (batch, condition, donor) in rows
            for metadata in [{"Condition": condition, "donor": donor}]
        ]
        return model_samples(samples, [])

    assert view("xyxy", "pqrs") == view("uvUv", "pqpq") != view("xyyx", "pqrs")
    assert view("xyxy", "pqrs") != view("xyxy", "pprs")
    assert view("xyxy", "pqrs", "aaaa") == view("xxxy", "pppp", "aaaa")
