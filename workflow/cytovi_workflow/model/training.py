"""Fit a `CytoVAE`'s tensors to cells.

Every random number is drawn on the CPU, so that a GPU follows the same path up to rounding.
"""

import hashlib
import logging
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from cytovi_workflow.config.model import Training
from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.model.adversary import Adversary
from cytovi_workflow.model.alignment import Alignment
from cytovi_workflow.model.inputs import ModelInputs
from cytovi_workflow.model.minibatches import Minibatches
from cytovi_workflow.model.network import Network
from cytovi_workflow.model.objective import CellTensors, elbo_terms
from cytovi_workflow.model.optimise import Checkpoint, optimise
from cytovi_workflow.model.rigidity import MarkerSpace, Rigidity
from cytovi_workflow.model.scaling import scale
from cytovi_workflow.model.soap import OTHERS, Soap
from cytovi_workflow.model.trainable import TrainableNetwork, initial_tensors

# Batch norm's statistics need several runs of cells.
BATCH_SIZE, SMALLEST_BATCH = 512, 128
# Steps, more for each marker, and the most. The ELBO of a wide panel takes long to level off.
RIGID_STEPS, FREE_STEPS, FEWEST_STEPS = (400, 5, 1150), (1200, 70, 4200), 300
# The alignment's running sums lag behind fast steps. It gets Adam at half the rate.
ALIGNED_STEPS, ALIGNED_RATE = (1400, 10, 2900), 0.5 / OTHERS
KL_WARM_UP_SHARE = 0.3
# The last steps fit the network as it will be used, without dropout.
DROPOUT_SHARE = 0.8
HELD_OUT_SHARE = 0.05
MOST_HELD_OUT = 4000
log = logging.getLogger(__name__)


class Schedule(NamedTuple):
    steps: int
    batch_size: int
    rate: float


def schedule(settings: Training, cells: int, markers: int, *, aligns: bool = False) -> Schedule:
    """The same on any device. A model this small gains nothing from seeing every cell often."""
    usual = min(BATCH_SIZE, max(SMALLEST_BATCH, cells // 8))
    # How well the alignment mixes depends on the minibatch, so there it has one size.
    batch_size = usual if aligns else max(SMALLEST_BATCH, settings.batch_size or usual)
    if settings.batch_size not in (None, batch_size):
        log.warning("training.batch_size would change what is learnt: using %d.", batch_size)
    # Rigidity hands the encoder its geometry, which the ELBO alone takes longer to find.
    base, per_marker, most = (
        (ALIGNED_STEPS if aligns else RIGID_STEPS) if settings.rigidity else FREE_STEPS
    )
    steps = min(base + per_marker * markers, most, max(FEWEST_STEPS, 150 * cells // usual))
    # Smaller minibatches see as many cells in more steps, with the same noise in the weights.
    share = min(1, batch_size / usual)
    steps, rate = settings.steps or round(steps / share), settings.learning_rate * share**0.5
    return Schedule(steps, batch_size, rate * (ALIGNED_RATE if aligns else 1))


def split(count: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Rows to fit on, and rows to check on."""
    order = torch.randperm(count).to(device)
    held = max(2, min(MOST_HELD_OUT, round(HELD_OUT_SHARE * count)))
    return order[held:], order[:held]


def _aligned_levels(inputs: ModelInputs, cells: CellTensors) -> Tensor:
    """Per stratum. Batches that are already corrected are not pulled: what is left is biology."""
    layout, levels = inputs.layout, torch.arange(int(cells.stratum.max()) + 1)
    if inputs.correction:
        start = len(layout.continuous) + (len(layout.groups) if len(layout.groups) > 1 else 0)
        codes = np.unique(cells.conditions[:, start:].cpu().numpy(), axis=0, return_inverse=True)[1]
        levels[cells.stratum.cpu()] = torch.as_tensor(codes)[cells.condition.cpu()]
    return levels


def _penalties(inputs: ModelInputs, cells: CellTensors, aligned: Tensor) -> nn.ModuleList:
    training, layout, penalties = inputs.recipe.training, inputs.layout, nn.ModuleList()
    if training.adversary != "none" and training.adversary_weight:
        levels = torch.as_tensor(layout.level_of_groups(training.adversary))
        if levels.max() > 0:
            penalties.append(Adversary(inputs.latent_size, levels, training.adversary_weight))
    if not (training.rigidity or training.alignment):
        return penalties.to(cells.values.device)
    knots, strata = inputs.scaler.common[layout.encoded], int(cells.stratum.max()) + 1
    zero = scale(np.zeros((1, len(knots)), dtype=np.float32), knots)[0]
    space = MarkerSpace(cells, *map(cells.values.new_tensor, (zero, knots[:, -1] - knots[:, 0])))
    if training.rigidity:
        penalties.append(Rigidity(space, strata, training.rigidity))
    if training.alignment and aligned.any():
        penalties.append(Alignment(space, inputs.latent_size, aligned, training.alignment))
    return penalties.to(cells.values.device)


def _refuse_collapse(network: Network, held_out: CellTensors) -> None:
    terms = elbo_terms(network, held_out)
    signal = float((terms.mean.var(dim=0) / terms.variance.mean(dim=0)).sum())
    if not signal > 0.1:
        raise WorkflowError(
            f"The fit collapsed: cells do not differ in the latent space (signal to noise "
            f"{signal:.2g}). The markers may hold only noise or be wrongly transformed, or "
            "training.kl_weight or training.learning_rate may be too high."
        )


def train(
    cells: CellTensors, inputs: ModelInputs, checkpoint: Path | None = None
) -> tuple[dict[str, np.ndarray], pd.DataFrame]:
    """A fitted state dict and its curve, from the device that `cells` are on."""
    recipe, layout = inputs.recipe, inputs.layout
    device, settings = cells.values.device, recipe.training
    tensors = initial_tensors(inputs, cells)
    network, judged = (
        TrainableNetwork(tensors, recipe.model.likelihood, recipe.model.dropout, training=training)
        for training in (True, False)
    )
    aligned = _aligned_levels(inputs, cells)
    aligns = bool(settings.alignment and aligned.any())
    steps, batch_size, rate = schedule(settings, *cells.values.shape, aligns=aligns)
    penalties = _penalties(inputs, cells, aligned)
    fit_rows, held_rows = split(len(cells), device)
    held_out, minibatches = cells[held_rows], Minibatches(fit_rows, cells)
    log.info("Training on %d cells: %d steps of %d.", len(fit_rows), steps, batch_size)

    def loss_at(progress: float) -> Tensor:
        batch = cells[minibatches.draw(batch_size)]
        network.dropout = recipe.model.dropout * (progress <= DROPOUT_SHARE)
        terms = elbo_terms(network, batch, noise_floor=settings.noise_floor)
        warmth = min(1, progress / KL_WARM_UP_SHARE)
        loss = terms.reconstruction + warmth * settings.kl_weight * terms.kl
        return sum((penalty(terms, batch, progress) for penalty in penalties), loss)

    started = time.perf_counter()

    @torch.no_grad()
    def report(step: int) -> dict[str, float]:
        terms = elbo_terms(judged, held_out)
        elbo = -float(terms.reconstruction + terms.kl)
        log.info("Step %d of %d: held-out ELBO %.2f", step, steps, elbo)
        return {
            "step": step,
            "seconds": time.perf_counter() - started,
            "elbo": elbo,
            "reconstruction": float(terms.reconstruction),
            "kl": float(terms.kl),
        }

    resume = None
    if checkpoint:
        fit = f"{recipe.model_dump_json()} {layout.model_dump_json()} {steps} {batch_size}"
        digest = hashlib.sha256(fit.encode() + cells.values.cpu().numpy().tobytes()).hexdigest()
        resume = Checkpoint(
            checkpoint, digest, list((tensors | penalties.state_dict(keep_vars=True)).values())
        )
    matrices = {
        name: x for name, x in tensors.items() if x.ndim == 2 and "weight" in name and not aligns
    }
    others = [x for name, x in tensors.items() if x.requires_grad and name not in matrices]
    soap = Soap(list(matrices.values()), [*others, *penalties.parameters()])
    curve = optimise(soap, loss_at, steps, rate, report, resume)
    with torch.no_grad():
        _refuse_collapse(judged, held_out)
    fitted = {name: x.detach().cpu().numpy().copy() for name, x in tensors.items()}
    return fitted, pd.DataFrame(curve)
