"""Mapping a simulated batch onto a reference that has never seen an NK cell."""

import json

import anndata
import numpy as np
import pandas as pd
import pytest

from cytovi_workflow.config.mapping import Mapping
from cytovi_workflow.config.model import Outputs, Recipe
from cytovi_workflow.config.populations import Clustering, Naming
from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.model.cohort_model import CohortModel
from cytovi_workflow.model.fit import fit
from cytovi_workflow.model.scaling import scale
from cytovi_workflow.pipeline.steps import map_samples
from cytovi_workflow.populations.finding import find_populations
from cytovi_workflow.populations.landmarks import lay_out
from cytovi_workflow.reference.adapting import adapt, with_reference_markers
from cytovi_workflow.reference.atlas import Atlas
from cytovi_workflow.reference.building import write_reference
from cytovi_workflow.reference.description import reference_files
from cytovi_workflow.reference.mapped import load_model
from cytovi_workflow.reference.naming import name_mapped
from cytovi_workflow.reference.projection import drift_table, place
from cytovi_workflow.simulate.design import Specimen, crossed_design
from cytovi_workflow.simulate.memory import simulate_cells

KEPT_FROM_ENCODER = "CD45RA"


def analysed(cells, recipe, clustering):
    model = fit(cells, recipe)
    cells.obsm["X_CytoVI"], layers = model.express(cells.X, cells.obs, Outputs())
    cells.layers.update(layers)
    catalogue = find_populations(cells, Naming(), clustering, 0)[1]
    lay_out(cells, 0)
    return cells, model, catalogue


@pytest.fixture(scope="module")
def everyone():
    return simulate_cells(crossed_design(4, 2), events=1500, batch_effect=1.5)


@pytest.fixture(scope="module")
def trained(everyone):
    cells = everyone[(everyone.obs["batch"] == "run1") & (everyone.obs["label"] != "NK")].copy()
    encoded = list(cells.var_names[cells.var["backbone"]].drop(KEPT_FROM_ENCODER))
    recipe = Recipe(training={"steps": 400}, model={"encoder_markers": encoded})
    return analysed(cells, recipe, Clustering(cells=1500))


@pytest.fixture(scope="module")
def reference(trained, tmp_path_factory):
    write_reference(folder := tmp_path_factory.mktemp("reference"), *trained, 0)
    return folder


@pytest.fixture
def query(everyone):
    cells = everyone[everyone.obs["batch"] == "run2"].copy()
    del cells.obs["label"]
    return cells


def map_onto(folder, query, **settings):
    atlas, model = Atlas.load(folder), CohortModel.load(folder)
    cells = with_reference_markers(query, atlas.description)
    mapped = adapt(cells, model, atlas, Mapping(**settings), 0)
    place(cells, mapped, Outputs(), 3000, 0)
    return cells, drift_table(cells, model, mapped, 0)


def population_means(cells, values):
    means = (
        pd.DataFrame(values, columns=cells.var_names)
        .groupby(cells.obs["population"].to_numpy())
        .mean()
    )
    return means.loc[["CD4 T", "CD8 T", "B", "Classical monocyte"]]


def test_known_types_get_their_label_and_the_missing_one_is_unknown(reference, query):
    obs = map_onto(reference, query)[0].obs
    predicted, new = obs["predicted_label"].astype(str), obs["population"] == "NK"
    assert (predicted[new] == "unknown").mean() > 0.8
    recall = (
        (predicted == obs["population"].astype(str))
        .groupby(obs["population"], observed=True)
        .mean()
    )
    assert recall.drop("NK").min() > 0.85
    assert (predicted[~new] == "unknown").mean() < 0.02
    assert (obs["label_confidence"][predicted == "unknown"] == 0).all()


@pytest.mark.parametrize("thinned", [None, "CD4 T"])
def test_adapting_removes_the_batch_effect_whatever_the_composition(
    trained, reference, query, thinned
):
    query = query[(query.obs["population"] != thinned) | (query.obs["event"] % 10 == 0)].copy()
    cells, drift = map_onto(reference, query)
    wanted = population_means(trained[0], trained[0].X)
    before, after = (
        (population_means(cells, x) - wanted).abs() for x in (cells.X, cells.layers["corrected"])
    )
    for markers in (Atlas.load(reference).description.encoder_markers, ~cells.var["backbone"]):
        assert after.loc[:, markers].mean(axis=None) < 0.5 * before.loc[:, markers].mean(axis=None)
    assert (drift["drift"] > drift["drift_after_mapping"] + 0.2).all()
    assert (drift["drift_after_mapping"] < 1.35).all()


def test_a_tumour_that_is_most_of_a_sample_is_not_moved_onto_b_cells(tmp_path):
    healthy = [Specimen(sample=f"H{number}", batch="a", labelled=True) for number in range(3)]
    cells = simulate_cells(healthy, tissue="cll", events=2500)
    write_reference(tmp_path, *analysed(cells, Recipe(training={"steps": 300}), Clustering()), 0)
    patient = simulate_cells(
        [Specimen(sample="P", batch="b", burden=0.8)], tissue="cll", events=3000
    )
    obs = map_onto(tmp_path, patient)[0].obs
    assert (obs["predicted_label"][obs["population"] == "CLL"] == "unknown").mean() > 0.8


def test_the_reference_s_own_batch_does_not_drift(reference):
    fresh = simulate_cells(crossed_design(6, 1)[-2:], events=1000, batch_effect=1.5)
    _, drift = map_onto(reference, fresh[fresh.obs["population"] != "NK"].copy())
    np.testing.assert_allclose(drift[["drift", "drift_after_mapping"]], 1, atol=0.1)


def test_the_forward_pass_is_the_reference_s_encoder(trained, reference):
    cells, model, _ = trained
    own = cells[cells.obs["panel"] == "P1"].copy()
    mapped, _ = map_onto(reference, own, method="forward", unknown_above=None)
    condition = np.full(2, 0.5)
    seen = scale(own.X, model.inputs.scaler.common)[:, model.layout.encoded]
    np.testing.assert_allclose(
        mapped.obsm["X_CytoVI"], model.network.encode(seen, condition)[0], atol=1e-4
    )
    assert "unknown" not in mapped.obs["predicted_label"].cat.categories
    assert (mapped.obs["cluster"].astype(str) == own.obs["cluster"].astype(str)).mean() > 0.9


def test_missing_extra_and_respelt_markers(reference, query, tmp_path):
    names = dict(zip(query.var_names, query.var_names, strict=True))
    names |= {"CD3": "cd3", "CD95": "OnlyInP1", KEPT_FROM_ENCODER: "Extra"}
    given = query.copy()
    given.var_names = list(names.values())
    transforms = json.loads(given.uns["transforms"])
    given.uns["transforms"] = json.dumps(
        {p: {names[m]: t for m, t in own.items()} for p, own in transforms.items()}
    )
    given.write_h5ad(tmp_path / "subsample.h5ad")
    outputs = Outputs(imputed_draw=True, denoised=True, predictive_draws=1)
    parts = ["model", "cells", "found", "drift", "markers", "section"]
    paths = {name: tmp_path / name for name in parts}
    files = [reference / name for name in reference_files(reference)]
    map_samples.run(
        tmp_path / "subsample.h5ad",
        files,
        **paths,
        definitions=[],
        naming=Naming(),
        settings=Mapping(),
        outputs=outputs,
        landmarks=2000,
        seed=0,
    )

    uses = pd.read_csv(paths["markers"], sep="\t", index_col="marker")["use"]
    expected = {
        "CD3": "encoded",
        "CD95": "imputed",
        KEPT_FROM_ENCODER: "imputed",
        "Extra": "uncorrected",
        "OnlyInP1": "left out",
    }
    assert uses[list(expected)].to_dict() == expected
    cautions = " ".join(json.loads((paths["section"] / "section.json").read_text())["cautions"])
    assert "Extra" in cautions
    assert "OnlyInP1" in cautions
    assert all(path.read_bytes() == (paths["model"] / path.name).read_bytes() for path in files)

    cells = anndata.read_h5ad(paths["cells"])
    measured, known = ~np.isnan(cells.X), (cells.obs["population"] != "NK").to_numpy()
    np.testing.assert_array_equal(cells.layers["imputed"][measured], cells.X[measured])
    np.testing.assert_array_equal(cells.to_df("corrected")["Extra"], given.to_df()["Extra"])
    assert ((cells.layers["imputed_sd"] > 0) == ~measured).all()
    assert all(
        np.isfinite(cells.layers[name]).all()
        for name in ["imputed", "imputed_draw", "corrected", "denoised"]
    )
    for marker in ["CD95", KEPT_FROM_ENCODER]:
        assert cells.to_df("imputed")[marker][known].corr(query.to_df("truth")[marker][known]) > 0.5
    latent, _ = load_model(paths["model"]).express(cells.X, cells.obs, Outputs())
    np.testing.assert_allclose(latent, cells.obsm["X_CytoVI"], atol=1e-5)


def test_a_missing_encoder_marker_is_named_with_its_samples(reference, query):
    query.X[query.obs["sample"] == "D03_P2", query.var_names.get_loc("CD4")] = np.nan
    with pytest.raises(WorkflowError, match=r"needs the marker 'CD4'.*D03_P2"):
        map_onto(reference, query)


def test_without_labels_cell_types_transfer(trained, query, tmp_path):
    cells = trained[0].copy()
    del cells.obs["label"]
    write_reference(tmp_path, cells, *trained[1:], 0)
    obs = map_onto(tmp_path, query)[0].obs.query("population != 'NK'")
    assert (obs["predicted_label"].astype(str) == obs["population"].astype(str)).mean() > 0.9


@pytest.mark.parametrize(("stored", "b_cells"), [(True, "B"), (False, "B cells")])
def test_mapped_clusters_take_the_references_names_or_else_the_gates(
    reference, query, tmp_path, stored, b_cells
):
    cells = map_onto(reference, query)[0]
    catalogue = name_mapped(cells, reference if stored else tmp_path, Naming())
    names = cells.obs["cluster"].astype(str).map(catalogue["cell_type" if stored else "lineage"])
    assert (names[cells.obs["population"] == "B"] == b_cells).mean() > 0.9
    unknown = cells.obs["predicted_label"] == "unknown"
    assert unknown.any()
    assert set(names[unknown]) == {"unassigned"}


def test_a_reference_keeps_rare_labels_and_names_nobody(trained, reference):
    counts = trained[0].obs["label"].value_counts()
    rare = counts[counts.between(1, 2000)]
    assert Atlas.load(reference).named_labels.value_counts()[rare.index].tolist() == rare.tolist()
    for path in reference.iterdir():
        assert path.suffix in (".json", ".npz", ".tsv")
        if path.suffix == ".npz":
            assert all(array.dtype.kind in "fi" for array in np.load(path).values())
        else:
            assert not any(name in path.read_text() for name in ("D01", "run1", "P1"))
