"""scvi-tools' own code is the oracle for our forward pass, loss and inference."""

import numpy as np
import pytest
import torch
from scvi.external import CYTOVI
from scvi.train import AdversarialTrainingPlan

from cytovi_workflow.config.model import Model, Outputs, Recipe, Scaling, Training
from cytovi_workflow.model.adversary import Adversary
from cytovi_workflow.model.cohort_model import CohortModel
from cytovi_workflow.model.fit import fit
from cytovi_workflow.model.inputs import ModelInputs
from cytovi_workflow.model.objective import CellTensors, elbo_terms
from cytovi_workflow.model.stock import stock_model, untrained
from cytovi_workflow.model.stock_file import write_stock_file
from cytovi_workflow.model.trainable import TrainableNetwork

CPU = torch.device("cpu")
OPTIONS = {
    "defaults": {},
    "paper": {"correction": "decoder", "dropout": 0.1, "encode_batch": False},
    "beta": {"likelihood": "beta"},
    "isotropic": {"prior": "isotropic", "latent": 4},
    "labels": {"prior": "labels"},
    "covariates": {"categorical_covariates": ["site"], "continuous_covariates": ["age"]},
    "encoder list": {"encoder_markers": ["cd3", "CD4", "CD19"]},
    "deep": {"layers": 2, "hidden": 32, "components": 3, "continuous_covariates": ["age"]},
}


def loss_and_gradient(module, loss, draws):
    """Means over draws, and the standard error of each."""
    parameters, rows = list(module.parameters()), []
    for _ in range(draws):
        value = loss()
        gradients = torch.autograd.grad(value, parameters, materialize_grads=True)
        rows.append(torch.cat([value.detach()[None], *(g.ravel() for g in gradients)]))
    rows = torch.stack(rows)
    return rows.mean(0), rows.std(0) / draws**0.5


@pytest.mark.parametrize("options", OPTIONS.values(), ids=OPTIONS)
@pytest.mark.parametrize("panels", [1, 2])
def test_loss_and_gradients_agree_with_cytovae(two_panels, options, panels):
    cells = two_panels[::20, two_panels.var["backbone"] | (panels == 2)].copy()
    inputs = ModelInputs.fit(cells, Recipe(model=Model(**options)))
    torch.manual_seed(0)
    stock = untrained(cells, inputs)
    module = stock.module.train()
    for parameter in module.parameters():
        parameter.data += 0.05 * torch.randn_like(parameter)
    # Narrow posteriors keep the Monte Carlo error small enough to see a wrong term.
    module.z_encoder.var_encoder.bias.data -= 4
    batch = next(iter(stock._make_data_loader(stock.adata, batch_size=cells.n_obs)))
    model = inputs.recipe.model
    tensors = module.state_dict(keep_vars=True)
    network = TrainableNetwork(tensors, model.likelihood, model.dropout, training=True)
    ours = CellTensors.of(cells, inputs, CPU)

    def our_loss():
        terms = elbo_terms(network, ours)
        return terms.reconstruction + terms.kl

    found, found_error = loss_and_gradient(module, our_loss, 40)
    expected, error = loss_and_gradient(module, lambda: module(batch)[2].loss, 40)
    error = (error**2 + found_error**2).sqrt()
    assert abs(found[0] - expected[0]) < 4 * error[0] < 0.05 * abs(expected[0])
    assert (found - expected)[1:].norm() < 1.5 * error[1:].norm() < 0.4 * expected[1:].norm()


def test_a_cell_without_a_label_gets_no_boost(two_panels):
    cells = two_panels[::20].copy()
    cells.obs.loc[cells.obs_names[::2], "label"] = np.nan
    inputs = ModelInputs.fit(cells, Recipe(model=Model(prior="labels")))
    boost = CellTensors.of(cells, inputs, CPU).label_boost
    assert (boost[::2] == 0).all()
    assert (boost[1::2].sum(1) == 10).all()
    assert boost.shape[1] == cells.obs["label"].nunique()


def test_the_adversary_has_stocks_two_losses(two_panels):
    cells = two_panels[::20].copy()
    inputs = ModelInputs.fit(cells, Recipe())
    module, ours = untrained(cells, inputs).module, CellTensors.of(cells, inputs, CPU)
    network = TrainableNetwork(module.state_dict(keep_vars=True), "normal", 0, training=True)
    terms = elbo_terms(network, ours)
    adversary = Adversary(10, torch.arange(4), weight=4)
    plan = AdversarialTrainingPlan(module, adversarial_classifier=True)
    first, second, last = adversary.layers
    plan.adversarial_classifier = torch.nn.Sequential(
        first, torch.nn.ReLU(), second, torch.nn.ReLU(), last
    )
    learn, fool = (
        plan.loss_adversarial_classifier(terms.z, ours.group[:, None], truth)
        for truth in (True, False)
    )
    loss = adversary(terms, ours, 1.0)
    for tensor, expected in [(terms.z, 4 * fool), (first.weight, learn)]:
        gradients = [torch.autograd.grad(x, tensor, retain_graph=True) for x in (loss, expected)]
        torch.testing.assert_close(*gradients)


def assert_saved_as_stock_does(folder, stock):
    stock.save(str(folder / "stock"))
    ours, theirs = (
        torch.load(x / "model.pt", weights_only=False) for x in (folder, folder / "stock")
    )
    del (
        theirs["model_state_dict"]["pyro_param_store"],
        theirs["attr_dict"]["registry_"]["_scvi_uuid"],
    )
    for stored in (ours, theirs):
        del stored["attr_dict"]["registry_"]["scvi_version"]
    torch.testing.assert_close(ours.pop("model_state_dict"), theirs.pop("model_state_dict"))
    theirs["attr_dict"] = {name: theirs["attr_dict"][name] for name in ours["attr_dict"]}
    np.testing.assert_equal(ours, theirs)


def test_one_panel_without_samples_is_saved_as_stock_does_and_takes_a_query(two_panels, tmp_path):
    cells = two_panels[::20, two_panels.var["backbone"]].copy()
    cells.obs = cells.obs[[]]
    ours = fit(cells, Recipe(training=Training(steps=20)))
    write_stock_file(tmp_path, ours, cells)
    assert_saved_as_stock_does(tmp_path, stock_model(cells, ours, ours.inputs.recipe))
    ours.inputs.annotate(cells)
    query = CYTOVI.load_query_data(cells, str(tmp_path))
    query.is_trained_ = True
    query.module.eval()
    np.testing.assert_allclose(
        query.get_latent_representation(), ours.posterior(cells)[0], atol=1e-4
    )


@pytest.mark.parametrize("options", OPTIONS.values(), ids=OPTIONS)
def test_cytovi_load_returns_our_latent(two_panels, options, tmp_path):
    cells = two_panels[::5].copy()
    cells.obs.loc[cells.obs_names[::2], "label"] = np.nan
    recipe = Recipe(model=Model(**options, imputer="decoder"), training=Training(steps=80))
    ours = fit(cells, recipe)
    ours.save(tmp_path / "model")
    write_stock_file(tmp_path / "model", ours, cells)
    assert_saved_as_stock_does(tmp_path / "model", stock_model(cells, ours, recipe))
    ours.inputs.annotate(cells)
    latent = CYTOVI.load(str(tmp_path / "model"), adata=cells).get_latent_representation()
    found = CohortModel.load(tmp_path / "model").posterior(cells)[0]
    np.testing.assert_allclose(found, latent, atol=1e-4)


@pytest.mark.parametrize("likelihood", ["normal", "beta"])
def test_denoised_is_the_mean_over_the_batches_that_measured_a_marker(two_panels, likelihood):
    cells = two_panels[::5].copy()
    recipe = Recipe(
        scaling=Scaling(method="minmax"),
        model=Model(likelihood=likelihood, imputer="decoder", correction="decoder"),
        training=Training(steps=80),
    )
    ours = fit(cells, recipe)
    module, z = stock_model(cells, ours, recipe).module, torch.tensor(ours.posterior(cells)[0])
    groups = stock_model(cells, ours, recipe).adata.obs["decoder_batch"].cat.codes.to_numpy()
    decoded = np.stack(
        [
            module.generative(z, torch.full((len(z), 1), group))["px"].mean.detach().numpy()
            for group in range(4)
        ]
    )
    has = np.array([~np.isnan(cells.X[groups == group][0]) for group in range(4)])[:, None]
    common = (decoded * has).sum(0) / has.sum(0)
    low, span = np.nanmin(cells.X, 0), np.nanmax(cells.X, 0) - np.nanmin(cells.X, 0)
    layers, measured = ours.layers(cells, Outputs(denoised=True)), ~np.isnan(cells.X)
    np.testing.assert_allclose(layers["denoised"], low + span * common, atol=1e-3)
    moved = cells.X + span * (common - decoded[groups, np.arange(len(z))])
    np.testing.assert_allclose(layers["corrected"][measured], moved[measured], atol=1e-3)
