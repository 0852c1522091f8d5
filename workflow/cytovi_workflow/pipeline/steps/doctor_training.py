"""Fit one small simulated cohort on the CPU and, if one can be used, on the GPU."""

from pathlib import Path

import numpy as np
import torch
from anndata import AnnData
from scipy.spatial.distance import pdist

from cytovi_workflow.config.model import Recipe, Training
from cytovi_workflow.model.device import gpu_fault, gpu_is_at_hand
from cytovi_workflow.model.fit import fit
from cytovi_workflow.pipeline.trial import Fit, Trial
from cytovi_workflow.simulate.design import crossed_design
from cytovi_workflow.simulate.memory import simulate_cells

STEPS, COMPARED_CELLS = 400, 1000


def _fit(cells: AnnData, device: str) -> tuple[Fit, np.ndarray]:
    """With the distances between cells, which stay the same if the axes turn."""
    model = fit(cells, Recipe(training=Training(device=device, steps=STEPS)))
    first, last = model.curve.iloc[0], model.curve.iloc[-1]
    speed = (last["step"] - first["step"]) / (last["seconds"] - first["seconds"])
    latent = model.posterior(cells)[0][:: cells.n_obs // COMPARED_CELLS]
    return Fit(steps_per_second=speed, elbo=last["elbo"]), pdist(latent)


def run(findings: Path) -> None:
    cells = simulate_cells(crossed_design(donors=4, batches=2, panels=1), events=5000)
    on_cpu, distances = _fit(cells, "cpu")
    trial = Trial(cpu=on_cpu, fault=gpu_fault(), is_at_hand=gpu_is_at_hand())
    if not trial.fault:
        trial.card = torch.cuda.get_device_name()
        trial.gpu, others = _fit(cells, "cuda")
        trial.agreement = float(np.corrcoef(distances, others)[0, 1])
    findings.write_text(trial.model_dump_json())
