"""The gradient loop: a budget in steps, with warm-up, cosine decay and checkpoints."""

import logging
import math
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from cytovi_workflow.core.errors import WorkflowError

log = logging.getLogger(__name__)

WARM_UP_SHARE = 0.05
REPORTS = 20
CHECKPOINT_SECONDS = 30.0


@dataclass(frozen=True)
class Checkpoint:
    """Where a fit keeps its progress, so that it resumes after pre-emption."""

    path: Path
    fingerprint: str
    """Of the data and settings: another fit's checkpoint is ignored."""
    tensors: Mapping[str, Tensor]

    def save(self, state: dict[str, Any], device: torch.device) -> None:
        generator = torch.cuda if device.type == "cuda" else torch
        state = state | {"tensors": dict(self.tensors), "random": generator.get_rng_state()}
        partial = self.path.with_suffix(".partial")
        torch.save({self.fingerprint: state}, partial)
        partial.replace(self.path)

    def restore(self, device: torch.device) -> dict[str, Any] | None:
        stored = torch.load(self.path, map_location="cpu") if self.path.exists() else {}
        if state := stored.get(self.fingerprint):
            (torch.cuda if device.type == "cuda" else torch).set_rng_state(state["random"])
            for name, tensor in self.tensors.items():
                tensor.detach().copy_(state["tensors"][name])
        return state


def _flatten(parameters: list[Tensor]) -> Tensor:
    """One tensor that the parameters are views of: Adam and clipping then cost one call each."""
    flat = torch.nn.utils.parameters_to_vector(parameters).detach()
    torch.nn.utils.vector_to_parameters(flat, parameters)
    return flat


class Adam:
    """Adam on one flat tensor. Creating torch's own imports its compiler, which takes seconds."""

    def __init__(self, values: Tensor) -> None:
        self.values = values
        self.moments = torch.zeros(2, len(values), device=values.device)
        self.typical_norm = torch.full((), torch.inf, device=values.device)

    def step(self, gradient: Tensor, rate: float, count: int) -> None:
        # One stray cell can give a gradient thousands of times the usual one.
        norm = gradient.norm()
        allowed = torch.minimum(norm, 2 * self.typical_norm)
        self.typical_norm = allowed if count == 1 else self.typical_norm.lerp(allowed, 0.05)
        gradient = gradient * (allowed / norm.clamp_min(1e-12))
        first, second = self.moments
        first.lerp_(gradient, 0.1)
        second.lerp_(gradient.square(), 0.01)
        spread = (second / (1 - 0.99**count)).sqrt_().add_(1e-6)
        self.values.addcdiv_(first, spread, value=-rate / (1 - 0.9**count))


def optimise(
    parameters: Iterable[Tensor],
    loss_at: Callable[[float], Tensor],
    steps: int,
    peak_rate: float,
    report: Callable[[int], dict[str, float]] | None = None,
    checkpoint: Checkpoint | None = None,
) -> list[dict[str, float]]:
    """Minimise `loss_at(share of the steps done)`, and return each `report(step)`."""
    parameters = list(parameters)
    adam = Adam(_flatten(parameters))
    device = adam.values.device
    done, curve = 0, []
    if checkpoint and (state := checkpoint.restore(device)):
        done, curve = state["done"], state["curve"]
        log.info("Resuming from the checkpoint at step %d.", done)
        adam.moments, adam.typical_norm = state["moments"].to(device), state["norm"].to(device)
    saved_at = time.monotonic()
    for step in range(done + 1, steps + 1):
        progress = step / steps
        gradients = torch.autograd.grad(loss_at(progress), parameters, materialize_grads=True)
        decay = 0.5 * (1 + math.cos(math.pi * progress))
        rate = peak_rate * min(1, progress / WARM_UP_SHARE) * decay
        adam.step(torch.cat([gradient.reshape(-1) for gradient in gradients]), rate, step)
        if step % max(1, steps // REPORTS) and step < steps:
            continue
        # Checked only here, since every look at a value makes a GPU wait.
        if not adam.values.isfinite().all():
            raise WorkflowError(
                f"The loss stopped being finite by step {step} of {steps}. Look for extreme values "
                "(is the transform right?), or lower training.learning_rate."
            )
        if report:
            curve.append(report(step))
        if checkpoint and time.monotonic() - saved_at >= CHECKPOINT_SECONDS:
            moments = {"moments": adam.moments, "norm": adam.typical_norm}
            checkpoint.save({"done": step, "curve": curve} | moments, device)
            saved_at = time.monotonic()
    return curve
