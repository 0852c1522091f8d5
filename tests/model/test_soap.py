import pytest
import torch

from cytovi_workflow.model import soap


def test_what_is_not_turned_follows_adam():
    torch.manual_seed(0)
    ours, theirs = (torch.ones(5, requires_grad=True) for _ in range(2))
    optimiser = soap.Soap([], [ours])
    adam = torch.optim.Adam([theirs], 0.01 * soap.OTHERS, soap.BETAS, soap.EPS)
    for step in range(1, 30):
        theirs.grad = 1 + 0.3 * torch.randn(5)
        adam.step()
        optimiser.step(ours @ theirs.grad, step, 0.01)
    torch.testing.assert_close(ours, theirs)


@pytest.mark.parametrize("rows", [20, soap.LONGEST_SIDE + 1])
def test_a_matrix_moves_along_the_weak_axes_of_its_gradients_too(rows):
    torch.manual_seed(0)
    axes, strengths = torch.linalg.qr(torch.randn(6, 6)).Q, torch.logspace(0, -2, 6)
    weight, drift = torch.zeros(rows, 6, requires_grad=True), 0.2 * torch.randn(rows, 6).sign()
    optimiser = soap.Soap([weight], [])
    for step in range(1, 500):
        gradient = ((drift + torch.randn(rows, 6)) * strengths) @ axes
        optimiser.step((weight * gradient).sum(), step, 0.01)
    moved = -((weight.detach() @ axes.T) * drift).mean(dim=0)
    # Plain Adam would move in proportion to the strengths, which span a factor of 100.
    assert moved.min() > 0.3 * moved.max() > 0
