"""The penalties against their definitions, with autograd as the oracle."""

import pytest
import torch

from cytovi_workflow.model import alignment, rigidity
from cytovi_workflow.model.minibatches import RUN
from cytovi_workflow.model.objective import CellTensors, Terms


def made(values):
    stratum = torch.arange(len(values)) // RUN % 2
    cells = CellTensors(values, None, None, torch.eye(2), stratum, stratum, stratum, None)
    ones = torch.ones(values.shape[1])
    return cells, rigidity.MarkerSpace(cells, 0 * ones, ones)


def at(z):
    return Terms(None, None, z, None, None)


@pytest.mark.parametrize("seed", range(3))
def test_rigidity_is_zero_for_any_rigid_motion_and_grows_with_distortion(seed):
    torch.manual_seed(seed)
    cells, space = made(torch.rand(8 * RUN, 4))
    penalty, points = rigidity.Rigidity(space, 2, weight=1), space(cells)
    turned = points @ torch.linalg.qr(torch.randn(4, 4))[0] + 5 * cells.stratum[:, None]
    assert penalty(at(turned), cells, 1) < 1e-6
    steps = points.view(-1, RUN, 4).diff(dim=1).norm(dim=2)
    expected = rigidity.STRENGTH * 0.5 * (0.05 * steps).square().mean()
    torch.testing.assert_close(penalty(at(1.05 * points), cells, 1), expected, rtol=1e-2, atol=0)


def test_the_latent_ignores_noise_in_negative_cells_but_not_a_rare_dim_population():
    torch.manual_seed(0)
    positive = (torch.rand(4000, 2) < 0.5).float()
    space = made(0.4 + 0.5 * positive + 0.02 * torch.randn(4000, 2))[1]
    probes = space(made(torch.tensor([[0.36, 0.9], [0.37, 0.9], [0.1, 0.9], [0.5, 0.9]]))[0])[:, 0]
    assert probes[0] == probes[1]
    assert probes[2] < probes[1] < probes[3]


def test_the_alignment_s_gradient_is_that_of_its_loss(monkeypatch):
    """In one state, with everyone's moments and the weights held fixed."""
    monkeypatch.setattr(alignment, "STATES", 1)
    torch.manual_seed(0)
    cells, space = made(torch.rand(32 * RUN, 3))
    z = torch.randn(len(cells), 2) * (1 + cells.stratum[:, None]) + cells.stratum[:, None]
    penalty = alignment.Alignment(space, 2, torch.arange(2), weight=1)
    found = torch.autograd.grad(penalty(at(z.requires_grad_()), cells, 1), z)[0]

    centre, pooled, loss = z.detach().mean(0), z.detach().var(0, correction=0), 0
    for own in (z[cells.stratum == 0], z[cells.stratum == 1]):
        mean, variance = own.mean(0), own.var(0, correction=0)
        weight = len(own) / (len(own) + alignment.HALF_TRUST)
        weight = weight * alignment.SMALL_VARIANCE / (pooled + alignment.SMALL_VARIANCE)
        spread = variance - 2 * (pooled + 0.01) * (variance + pooled + 0.02).log()
        terms = (mean - centre).square() + alignment.SPREAD_WEIGHT * spread
        loss += 0.5 * len(own) / len(z) * (weight * terms).sum()
    expected = torch.autograd.grad(alignment.STRENGTH * loss, z)[0]
    torch.testing.assert_close(found, expected, rtol=1e-2, atol=1e-5)
