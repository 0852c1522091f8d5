"""A reference of format 1, written out by hand: every later release must still map onto it."""

import json

import anndata
import numpy as np
import pandas as pd
import pytest
import yaml

from cytovi_workflow.config.model import Outputs
from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.formats.fcs.write import write_fcs
from cytovi_workflow.model.cohort_model import CohortModel
from cytovi_workflow.populations.label_transfer import Labeller
from cytovi_workflow.reference.description import Description
from cytovi_workflow.reference.mapped import Curve
from running import run_workflow

MARKERS = ["CD3", "CD19", "CD56"]
CENTRES = {"T": [4, 0.5, 0.5], "B": [0.5, 4, 0.5], "NK": [0.5, 0.5, 4]}
COFACTOR = 77


def draw(names, seed):
    noise = np.random.default_rng(seed).normal(0, 0.25, (len(names), 3))
    return (np.array([CENTRES[name] for name in names]) + noise).astype(np.float32)


def identity_network():
    """The latent is the scaled markers, and so is its decoding."""
    eye, zero, one = np.eye(3), np.zeros(3), np.ones(3)
    tensors = {}
    for side in ("z_encoder.encoder", "decoder.px_decoder"):
        layer = {"0.weight": eye, "0.bias": one, "1.weight": one, "1.bias": zero}
        layer |= {"1.running_mean": zero, "1.running_var": one - 1e-3}
        tensors |= {f"{side}.fc_layers.Layer 0.{name}": value for name, value in layer.items()}
    for head in ("z_encoder.mean_encoder", "decoder.px_param1_decoder"):
        tensors |= {f"{head}.weight": eye, f"{head}.bias": -one}
    for head in ("z_encoder.var_encoder", "decoder.px_param2_decoder"):
        tensors |= {f"{head}.weight": 0 * eye, f"{head}.bias": -3 * one}
    return {f"vae:{name}": value.astype(np.float32) for name, value in tensors.items()}


@pytest.fixture
def reference(tmp_path):
    (folder := tmp_path / "reference").mkdir()
    codes, everywhere = np.arange(1000, dtype=np.int32) % 2, [True] * 3
    values = draw(np.array(["B", "T"])[codes], 0)
    group = {"batch": "00000", "panel": "00000", "technology": "flow", "measured": everywhere}
    layout = {"markers": MARKERS, "backbone": everywhere, "encoded": everywhere, "groups": [group]}
    layout |= {"categorical": {}, "continuous": {}, "labels": []}
    transform = {"method": "arcsinh", "cofactor": COFACTOR, "technology": "flow"}
    texts = {
        "reference.json": {"format_version": 1, "markers": MARKERS, "encoder_markers": MARKERS}
        | {"labels": ["B", "T"], "label_source": "label", "clusters": ["0", "1"]},
        "model.json": {"format_version": 1, "recipe": {}, "layout": layout},
        "transforms.json": dict.fromkeys(MARKERS, transform),
    }
    for name, content in texts.items():
        (folder / name).write_text(json.dumps(content))
    (folder / "training.tsv").write_text("step\tseconds\telbo\n1\t0\t0\n")
    np.savez(folder / "tensors.npz", scaling=np.float32([[[0, 5]] * 3]), **identity_network())
    np.savez(
        folder / "cells.npz",
        latent=values / 5,
        values=values,
        umap=values[:, :2],
        clusters=codes,
        labels=codes,
    )
    return folder


def write_analysis(directory, names, markers):
    raw = COFACTOR * np.sinh(1.1 * draw(names, 1) + 0.3)
    write_fcs(directory / "new.fcs", raw, ["FL1-A", "FL2-A", "FL3-A"], markers, {})
    (directory / "samples.tsv").write_text("sample\tfile\nnew\tnew.fcs\n")
    config = {"samples": "samples.tsv", "reference": "reference", "subsample": {"cells": 1000}}
    config |= {"transform": {"technology": "flow"}}
    (directory / "config.yaml").write_text(yaml.safe_dump(config))


def test_the_workflow_maps_every_event_onto_a_format_1_reference(reference, tmp_path):
    names = np.random.default_rng(0).choice(["T", "B", "NK"], 3000, p=[0.7, 0.2, 0.1])
    write_analysis(tmp_path, names, MARKERS)
    run_workflow(tmp_path, "results/samples/new.h5ad")
    cells = anndata.read_h5ad(tmp_path / "results/samples/new.h5ad")
    events = cells.obs["event"].to_numpy()
    truth, known = np.where(names == "NK", "unknown", names)[events], names[events] != "NK"
    np.testing.assert_allclose(cells.X, 1.1 * draw(names, 1)[events] + 0.3, atol=1e-3)
    assert (cells.obs["predicted_label"] == truth).mean() > 0.98
    assert (cells.obs["cluster"][known] == np.where(truth == "T", "1", "0")[known]).all()
    assert np.abs(cells.layers["corrected"] - draw(names, 1)[events])[known].mean() < 0.1
    np.testing.assert_allclose(cells.obsm["X_CytoVI"], cells.layers["corrected"] / 5, atol=2e-4)


def test_a_format_1_model_is_still_corrected_by_its_decoder(reference):
    """Its decoder adds 0.2 of the range to CD3 in the second batch, so each batch moves by half."""
    stored = json.loads((reference / "model.json").read_text())
    stored["layout"]["groups"].append(stored["layout"]["groups"][0] | {"batch": "00001"})
    (reference / "model.json").write_text(json.dumps(stored))
    tensors, name = identity_network(), "vae:decoder.px_decoder.fc_layers.Layer 0.0.weight"
    tensors[name] = np.float32(np.c_[tensors[name], [0, 0, 0], [0.2, 0, 0]])
    np.savez(reference / "tensors.npz", scaling=np.float32([[[0, 5]] * 3] * 2), **tensors)
    values = draw(["T", "B"], 0)
    obs = pd.DataFrame({"batch": ["00000", "00001"], "panel": "00000", "technology": "flow"})
    latent, layers = CohortModel.load(reference).express(values, obs, Outputs())
    np.testing.assert_allclose(latent, values / 5, atol=1e-5)
    np.testing.assert_allclose(layers["corrected"] - values, [[0.5, 0, 0], [-0.5, 0, 0]], atol=1e-4)


def test_preflight_names_a_missing_encoder_marker(reference, tmp_path):
    write_analysis(tmp_path, ["T", "B"] * 100, ["CD3", "CD20", "CD56"])
    result = run_workflow(tmp_path, check=False)
    assert "needs the marker 'CD19'" in result.stdout
    assert "CD20" in result.stdout
    assert not (tmp_path / "results/work/events").exists()


def test_what_is_not_a_usable_reference_is_refused(reference):
    with pytest.raises(WorkflowError, match=r"Did you mean .*reference\?"):
        Description.read(reference.parent)
    (reference / "cells.npz").unlink()
    with pytest.raises(WorkflowError, match=r"lacks .*cells\.npz"):
        Description.read(reference)
    for text, message in {'{"format_version": 2}': "Upgrade", '{"format_v': "damaged"}.items():
        (reference / "reference.json").write_text(text)
        with pytest.raises(WorkflowError, match=message):
            Description.read(reference)


@pytest.mark.parametrize("seed", range(5))
def test_a_curve_keeps_order_and_inverts_beyond_its_knots(seed):
    rng = np.random.default_rng(seed)
    source, target = rng.uniform(0.1, 1, (2, 5)).cumsum(axis=1).tolist()
    curve, x = Curve(source=source, target=target), np.linspace(-20, 20, 200)
    assert (np.diff(curve(x)) > 0).all()
    np.testing.assert_allclose(curve.inverse()(curve(x)), x, atol=1e-9)


def test_the_weighted_vote_against_its_definition():
    rng = np.random.default_rng(0)
    points, queries = rng.normal(size=(400, 3)), rng.normal(size=(50, 3))
    labels = pd.Series(rng.choice(["a", "b", "c"], 400, p=[0.8, 0.15, 0.05]), dtype="category")
    found = Labeller(points, labels, 0, weighted=True).columns(queries)
    for query, label, share in zip(queries, *found.values(), strict=True):
        distances = pd.Series(np.linalg.norm(points - query, axis=1)).nsmallest(20)
        totals = labels[distances.index].value_counts() / labels.value_counts() ** 0.4
        assert (label, share) == (totals.idxmax(), pytest.approx(totals.max() / totals.sum(), 1e-3))
