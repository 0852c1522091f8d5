"""Keys of the model and the simulator: each must do what the reference says of it."""

import numpy as np
import pandas as pd
import pytest
import torch

from cytovi_workflow.config.root import load_config
from cytovi_workflow.model.adversary import Adversary
from cytovi_workflow.model.fit import fit
from cytovi_workflow.model.inputs import ModelInputs
from cytovi_workflow.model.objective import CellTensors
from cytovi_workflow.simulate.blood import ENRICHED
from cytovi_workflow.simulate.cohort import Cohort
from cytovi_workflow.simulate.design import Specimen, crossed_design
from cytovi_workflow.simulate.files import write_specimen
from cytovi_workflow.simulate.memory import simulate_cells


def config(**keys):
    return load_config({"samples": "samples.tsv"} | keys)


@pytest.fixture(scope="module")
def cells():
    return simulate_cells(crossed_design(donors=6, batches=2, panels=1), events=200)


def test_the_paper_preset_scales_each_batch_to_the_unit_range_unless_overruled(cells):
    def ranges(**keys):
        scaled = ModelInputs.fit(cells, config(preset="paper", **keys).recipe).scaled(cells)
        return pd.DataFrame(scaled).groupby(cells.obs["batch"].to_numpy())

    np.testing.assert_allclose([ranges().min() + 1, ranges().max()], 1, atol=1e-5)
    together = ranges(scaling={"by": "technology"}).max()
    np.testing.assert_allclose(together.max(), 1, atol=1e-5)
    assert together.min(axis=None) < 0.9


def test_label_weight_is_added_to_the_logit_of_a_cells_own_label(cells):
    recipe = config(model={"prior": "labels", "label_weight": 3}).recipe
    inputs = ModelInputs.fit(cells, recipe)
    boost = CellTensors.of(cells, inputs, torch.device("cpu")).label_boost
    expected = 3 * pd.get_dummies(cells.obs["label"])[inputs.layout.labels]
    np.testing.assert_array_equal(boost, expected)


def test_the_likelihood_stays_as_wide_as_the_noise_floor(cells):
    def elbo(floor):
        model = fit(cells, config(training={"steps": 200, "noise_floor": floor}).recipe)
        return model.curve["reconstruction"].iloc[-1] / cells.n_vars

    # No Normal that is 0.5 wide scores a value better than this.
    best = np.log(0.5 * np.sqrt(2 * np.pi))
    assert elbo(0) < best - 0.5 and best < elbo(0.5) < best + 0.3


def test_adversary_weight_scales_the_push_on_the_latent(cells, monkeypatch):
    forward, first_push = Adversary.forward, {}

    def watched(adversary, terms, *rest):
        loss = forward(adversary, terms, *rest)
        first_push.setdefault(weight, torch.autograd.grad(loss, terms.z, retain_graph=True)[0])
        return loss

    monkeypatch.setattr(Adversary, "forward", watched)
    for weight in (1, 4):
        training = {"steps": 10, "adversary": "batch", "adversary_weight": weight}
        fit(cells, config(training=training).recipe)
    assert first_push[1].any()
    torch.testing.assert_close(first_push[4], 4 * first_push[1])


def test_the_affected_condition_gets_the_planted_population():
    cells = simulate_cells(crossed_design(panels=1), events=1000, affected="control")
    share = (cells.obs["population"] == ENRICHED).groupby(cells.obs["condition"].to_numpy()).mean()
    assert share["control"] > 3 * share["case"]


def test_artefacts_are_half_dead_cells_and_half_doublets(tmp_path):
    specimen, settings = Specimen(sample="a"), config(simulate={"artefacts": 0.4}).simulate
    write_specimen(Cohort(settings, [specimen]), specimen, tmp_path / "a.fcs", None, tmp_path / "t")
    shares = pd.read_parquet(tmp_path / "t")["artefact"].value_counts(normalize=True)
    assert shares.to_dict() == pytest.approx({"none": 0.6, "dead": 0.2, "doublet": 0.2}, abs=0.03)
