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


def _clipped(gradient: Tensor, typical: Tensor | None) -> tuple[Tensor, Tensor]:
    """And the new typical norm. One stray cell can give a gradient thousands of times that."""
    norm = gradient.norm()
    if typical is None:
        return gradient, norm
    allowed = torch.minimum(norm, 2 * typical)
    return gradient * (allowed / norm.clamp_min(1e-12)), typical.lerp(allowed, 0.05)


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
    flat = _flatten(parameters)
    adam = torch.optim.Adam([flat], betas=(0.9, 0.99), eps=1e-6, fused=True)
    device, done, curve, typical = flat.device, 0, [], None
    if checkpoint and (state := checkpoint.restore(device)):
        done, curve = state["done"], state["curve"]
        log.info("Resuming from the checkpoint at step %d.", done)
        adam.load_state_dict(state["adam"])
        typical = state["norm"].to(device)
    saved_at = time.monotonic()
    for step in range(done + 1, steps + 1):
        progress = step / steps
        gradients = torch.autograd.grad(loss_at(progress), parameters, materialize_grads=True)
        decay = 0.5 * (1 + math.cos(math.pi * progress))
        adam.param_groups[0]["lr"] = peak_rate * min(1, progress / WARM_UP_SHARE) * decay
        flat.grad, typical = _clipped(torch.cat([part.reshape(-1) for part in gradients]), typical)
        adam.step()
        if step % max(1, steps // REPORTS) and step < steps:
            continue
        # Checked only here, since every look at a value makes a GPU wait.
        if not flat.isfinite().all():
            raise WorkflowError(
                f"The loss stopped being finite by step {step} of {steps}. Look for extreme values "
                "(is the transform right?), or lower training.learning_rate."
            )
        if report:
            curve.append(report(step))
        if checkpoint and time.monotonic() - saved_at >= CHECKPOINT_SECONDS:
            moments = {"adam": adam.state_dict(), "norm": typical}
            checkpoint.save({"done": step, "curve": curve} | moments, device)
            saved_at = time.monotonic()
    return curve
