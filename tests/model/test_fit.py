"""Fits to simulated cells, checked against their truth."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from anndata import AnnData
from scipy.spatial.distance import pdist

from cytovi_workflow.config.model import Model, Outputs, Recipe, Training
from cytovi_workflow.config.root import load_config
from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.core.neighbours import NeighbourIndex
from cytovi_workflow.model import optimise, training
from cytovi_workflow.model.cohort_model import CohortModel
from cytovi_workflow.model.fit import fit
from cytovi_workflow.model.inputs import ModelInputs
from cytovi_workflow.model.minibatches import RUN, Minibatches
from cytovi_workflow.model.objective import CellTensors


def quick(seed=0, **settings):
    model = Model(imputer="decoder", dropout=0.1)
    return Recipe(model=model, training=Training(steps=80, **settings), seed=seed)


def test_measured_values_stay_and_gaps_follow_the_truth(two_panels, fitted):
    layers = fitted.layers(two_panels, Outputs(imputed_draw=True, predictive_draws=2))
    gaps, truth = np.isnan(two_panels.X), two_panels.layers["truth"]
    for name in ("imputed", "imputed_draw"):
        np.testing.assert_array_equal(layers[name][~gaps], two_panels.X[~gaps])
    assert ((layers["imputed_sd"] > 0) == gaps).all()
    assert np.corrcoef(layers["corrected"][gaps], truth[gaps])[0, 1] > 0.9
    assert layers["imputed_draw"][gaps].std() > layers["imputed"][gaps].std()
    assert (np.isnan(layers["predictive_1"]) == gaps).all()
    assert np.corrcoef(layers["predictive_1"][~gaps], two_panels.X[~gaps])[0, 1] > 0.8
    assert (fitted.reliability()["reliability"].isna() == two_panels.var["backbone"]).all()


def test_batches_mix_and_populations_do_not(two_panels, fitted):
    latent, obs = fitted.posterior(two_panels)[0], two_panels.obs
    around = NeighbourIndex(latent).search(latent, 16)[1][:, 1:]

    def alike(column):
        codes = obs[column].cat.codes.to_numpy()
        return (codes[around] == codes[:, None]).mean()

    assert alike("batch") < 0.62
    assert alike("population") > 0.9


def test_correction_halves_the_batch_effect(two_panels, fitted):
    shared, first = two_panels.var["backbone"].to_numpy(), two_panels.obs["batch"].cat.codes == 0

    def batch_effect(values):
        error = (values - two_panels.layers["truth"])[:, shared]
        return np.abs(error[first].mean(0) - error[~first].mean(0)).mean()

    corrected = fitted.layers(two_panels, Outputs())["corrected"]
    assert batch_effect(corrected) < 0.5 * batch_effect(two_panels.X)


def test_threads_and_other_cells_do_not_change_a_cell_s_layers(two_panels, fitted):
    def express(seed):
        outputs = Outputs(imputed_draw=True, predictive_draws=1)
        return fitted.express(two_panels.X, two_panels.obs, outputs, seed)[1]

    with ThreadPoolExecutor(3) as pool:
        first, other, again = pool.map(express, (0, 1, 0))
    np.testing.assert_equal(first, again)
    assert not np.allclose(first["imputed_draw"], other["imputed_draw"])
    rows = np.flatnonzero(two_panels.obs["sample"] == two_panels.obs["sample"].iloc[-1])
    for part in (np.tile(rows, 3), rows[:1], rows[:0]):
        layers = fitted.express(two_panels.X[part], two_panels.obs.iloc[rows[:1]], Outputs())[1]
        assert len(layers) == 3
        for name, layer in layers.items():
            np.testing.assert_allclose(layer, first[name][part], atol=1e-4)


@pytest.mark.parametrize(
    ("module", "heavy"), [("reference.mapped", "torch"), ("pipeline.steps.train", "scvi")]
)
def test_slow_imports_are_left_out(module, heavy):
    code = f"import sys, cytovi_workflow.{module}; sys.exit('{heavy}' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_the_seed_decides_the_fit(two_panels):
    first, again, other = (
        fit(two_panels[::5].copy(), quick(seed)).posterior(two_panels)[0] for seed in (0, 0, 1)
    )
    np.testing.assert_array_equal(first, again)
    assert not np.allclose(first, other)


def test_an_interrupted_fit_resumes_to_the_same_result(two_panels, tmp_path, monkeypatch):
    cells, recipe, calls = two_panels[::5].copy(), quick(adversary="panel"), []
    whole = fit(cells, recipe)
    real = training.elbo_terms

    def interrupted(network, *arguments, **more):
        calls.append(network.training)
        if sum(calls) == 50:
            raise KeyboardInterrupt
        return real(network, *arguments, **more)

    monkeypatch.setattr(optimise, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(training, "elbo_terms", interrupted)
    with pytest.raises(KeyboardInterrupt):
        fit(cells, recipe, tmp_path / "checkpoint")
    resumed = fit(cells, recipe, tmp_path / "checkpoint")
    assert sum(calls) < 90
    np.testing.assert_array_equal(resumed.posterior(cells)[0], whole.posterior(cells)[0])
    other = fit(cells, quick(seed=1), tmp_path / "checkpoint")
    assert not np.allclose(other.posterior(cells)[0], whole.posterior(cells)[0])


def test_minibatches_draw_every_cell_alike(two_panels):
    cells = two_panels[np.r_[0:30, 400:700, 4000:4100]].copy()
    tensors = CellTensors.of(cells, ModelInputs.fit(cells, Recipe()), torch.device("cpu"))
    torch.manual_seed(0)
    minibatches = Minibatches(torch.arange(430), tensors)
    rows = torch.cat([minibatches.draw(128) for _ in range(1000)])
    assert (tensors.group[rows].view(-1, RUN).diff() == 0).all()
    np.testing.assert_allclose(rows.bincount(), len(rows) / 430, rtol=0.3)


def test_smaller_minibatches_learn_the_same_latent(two_panels, fitted):
    small = fit(
        two_panels, Recipe(model=Model(imputer="decoder"), training=Training(batch_size=16))
    )
    usual = training.schedule(Training(), *two_panels.shape)
    assert small.curve["step"].iloc[-1] * training.SMALLEST_BATCH == usual.steps * usual.batch_size
    ours, theirs = (pdist(model.posterior(two_panels)[0][::10]) for model in (small, fitted))
    assert np.abs(ours - theirs).mean() < 0.05 * theirs.mean()


def test_the_alignment_keeps_its_minibatch_and_says_so(caplog):
    asked, usual = (
        training.schedule(Training(batch_size=size), 50_000, 30, aligns=True)
        for size in (4096, None)
    )
    assert asked == usual
    assert caplog.text.count("using 512") == 1


def test_a_diverging_fit_names_the_cause(two_panels):
    with pytest.raises(WorkflowError, match="stopped being finite"):
        fit(two_panels[::5].copy(), quick(learning_rate=1e6))


def test_a_collapsed_fit_names_the_cause():
    noise = AnnData(np.random.default_rng(0).normal(size=(3000, 6)).astype(np.float32))
    settings = Training(steps=300, rigidity=0, kl_weight=10)
    with pytest.raises(WorkflowError, match="collapsed"):
        fit(noise, Recipe(training=settings))


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_asking_for_a_missing_gpu_is_an_error(two_panels):
    with pytest.raises(WorkflowError, match="finds no GPU"):
        fit(two_panels, quick(device="cuda"))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
def test_a_gpu_fit_repeats_and_opens_on_the_cpu(two_panels, tmp_path):
    first, again = (fit(two_panels, Recipe(training=Training(device="cuda"))) for _ in range(2))
    first.save(tmp_path)
    latent = first.posterior(two_panels)[0]
    np.testing.assert_array_equal(latent, again.posterior(two_panels)[0])
    np.testing.assert_allclose(
        latent, CohortModel.load(tmp_path).posterior(two_panels)[0], atol=1e-3
    )


def test_beta_refuses_z_scores_and_keeps_values_inside(two_panels):
    config = {"samples": "", "model": {"likelihood": "beta"}}
    with pytest.raises(WorkflowError, match="z-scores"):
        load_config(config | {"scaling": {"method": "zscore"}})
    scaled = ModelInputs.fit(two_panels, load_config(config).recipe).scaled(two_panels)
    assert 0 < np.nanmin(scaled) < np.nanmax(scaled) < 1


def test_an_encoder_marker_must_be_in_every_panel(two_panels):
    with pytest.raises(WorkflowError, match="names CD64"):
        fit(two_panels, Recipe(model=Model(encoder_markers=["CD3", "CD64"])))


def test_a_stored_model_gives_the_same_layers_and_knows_its_format(two_panels, fitted, tmp_path):
    fitted.save(tmp_path)
    stored = CohortModel.load(tmp_path).layers(two_panels, Outputs(imputed_draw=True))
    for name, layer in fitted.layers(two_panels, Outputs(imputed_draw=True)).items():
        np.testing.assert_array_equal(stored[name], layer)
    description = json.loads((tmp_path / "model.json").read_text())
    (tmp_path / "model.json").write_text(json.dumps(description | {"format_version": 99}))
    with pytest.raises(WorkflowError, match="format version 99"):
        CohortModel.load(tmp_path)
