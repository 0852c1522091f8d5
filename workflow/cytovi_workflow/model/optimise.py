"""The gradient loop: a budget in steps, with warm-up, decay and checkpoints."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.model.soap import Soap

log = logging.getLogger(__name__)

WARM_UP_SHARE = 0.05
REPORTS = 20
CHECKPOINT_SECONDS = 30.0
Curve = list[dict[str, float]]


@dataclass(frozen=True)
class Checkpoint:
    """Where a fit keeps its progress, so that it resumes after pre-emption, on any device."""

    path: Path
    fingerprint: str
    """Of the data and settings: another fit's checkpoint is ignored."""
    tensors: list[Tensor]

    def save(self, done: int, curve: Curve, soap: Soap) -> None:
        state = done, curve, torch.get_rng_state(), [x.clone() for x in self.tensors + soap.state()]
        partial = self.path.with_suffix(".partial")
        torch.save({self.fingerprint: state}, partial)
        partial.replace(self.path)

    def restore(self, soap: Soap) -> tuple[int, Curve]:
        stored = torch.load(self.path, map_location="cpu") if self.path.exists() else {}
        if self.fingerprint not in stored:
            return 0, []
        done, curve, random, tensors = stored[self.fingerprint]
        torch.set_rng_state(random)
        for tensor, kept in zip(self.tensors + soap.state(), tensors, strict=True):
            tensor.detach().copy_(kept)
        log.info("Resuming from the checkpoint at step %d.", done)
        return done, curve


def optimise(
    soap: Soap,
    loss_at: Callable[[float], Tensor],
    steps: int,
    peak_rate: float,
    report: Callable[[int], dict[str, float]] | None = None,
    checkpoint: Checkpoint | None = None,
) -> Curve:
    """Minimise `loss_at(share of the steps done)`, and return each `report(step)`."""
    done, curve = checkpoint.restore(soap) if checkpoint else (0, [])
    saved_at = time.monotonic()
    for step in range(done + 1, steps + 1):
        progress = step / steps
        rate = peak_rate * min(progress / WARM_UP_SHARE, (1 - progress) / (1 - WARM_UP_SHARE))
        soap.step(loss_at(progress), step, rate)
        if step % max(1, steps // REPORTS) and step < steps:
            continue
        # Checked only here, since every look at a value makes a GPU wait.
        if not soap.flat.isfinite().all():
            raise WorkflowError(
                f"The loss stopped being finite by step {step} of {steps}. Look for extreme values "
                "(is the transform right?), or lower training.learning_rate."
            )
        if report:
            curve.append(report(step))
        if checkpoint and time.monotonic() - saved_at >= CHECKPOINT_SECONDS:
            checkpoint.save(step, curve, soap)
            saved_at = time.monotonic()
    return curve
