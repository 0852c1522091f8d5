"""How much sooner our loop reaches the held-out ELBO of stock `CYTOVI.train`, in CPU seconds.

python benchmarks/training_speed.py hipc deep krieg himc gbm    # 5 to 20 minutes a task, or more
python benchmarks/training_speed.py deep_all --cap 3     # 930,000 cells; stock stopped at 3 minutes

Both fit the paper's model to the same cells, scaled to pooled 0.1% and 99.9% quantiles and clipped,
on one thread. Stock has the paper's settings (KL warm-up over 50 epochs) and stops by itself. Both
are scored by stock's `get_elbo` on stock's validation cells. Stock's time is that of the first
epoch that reached its final ELBO; ours is that of the shortest whole schedule that reaches it.
On a GPU the seconds are wall time.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import scvi
import tasks
import torch
from anndata import AnnData
from lightning.pytorch.callbacks import Callback

from cytovi_workflow.benchmark.hiding import hide_in_samples, masked
from cytovi_workflow.config.root import load_config
from cytovi_workflow.model.device import choose_device, reproducible
from cytovi_workflow.model.inputs import ModelInputs
from cytovi_workflow.model.objective import CellTensors
from cytovi_workflow.model.stock import untrained
from cytovi_workflow.model.training import schedule, train

BUDGETS = [100, 200, 300, 400, 550, 700, 1000, 1400, 2000, 2800, 4000, 5600, 8000]
tasks.TASKS["deep_all"] = replace(tasks.TASKS["deep"], cells_per_file=10**7)


class Clock(Callback):
    """Seconds from the start of training to the end of each epoch."""

    def on_train_start(self, *_):
        self.start, self.seconds = now(), []

    def on_train_epoch_end(self, trainer, *_):
        self.seconds.append(now() - self.start)
        self.capped = bool(given.cap) and self.seconds[-1] >= 60 * given.cap
        trainer.should_stop |= self.capped


def load(name: str) -> AnnData:
    cells = tasks.load(name)
    cells.X = cells.X.clip(*np.quantile(cells.X, [0.001, 0.999], axis=0)).astype(np.float32)
    hide = tasks.TASKS[name].hide
    return masked(cells, hide_in_samples(cells, hide)) if hide else cells


def held_out_elbo(model, rows: np.ndarray) -> float:
    model.is_trained_ = True
    model.module.eval()
    torch.manual_seed(0)
    return float(np.mean([model.get_elbo(indices=rows, batch_size=8192) for _ in range(5)]))


def run_stock(cells: AnnData, inputs: ModelInputs, batch_size: int) -> dict:
    scvi.settings.seed = given.seed
    model, clock = untrained(cells, inputs), Clock()
    model.train(
        n_epochs_kl_warmup=50,
        batch_size=batch_size,
        accelerator="gpu" if device.type == "cuda" else "cpu",
        callbacks=[clock],
        enable_progress_bar=False,
    )
    return {
        "elbo": held_out_elbo(model, model.validation_indices),
        "curve": -model.history["elbo_validation"].to_numpy(float).ravel(),
        "seconds": clock.seconds,
        "capped": clock.capped,
        "train": model.train_indices,
        "held": model.validation_indices,
    }


def kept_stock(name: str, cells: AnnData, inputs: ModelInputs, batch_size: int) -> dict:
    if not given.keep:
        return run_stock(cells, inputs, batch_size)
    if not (file := given.keep / f"{name}-{batch_size}-{given.seed}.npz").exists():
        given.keep.mkdir(parents=True, exist_ok=True)
        np.savez(file, **run_stock(cells, inputs, batch_size))
    return dict(np.load(file))


def run_ours(cells: AnnData, inputs: ModelInputs, stock: dict, steps: int) -> tuple[float, float]:
    training = inputs.recipe.training.model_copy(update={"steps": steps})
    inputs = replace(inputs, recipe=inputs.recipe.model_copy(update={"training": training}))
    with reproducible(given.seed):
        model, own = untrained(cells, inputs), cells[stock["train"]].copy()
        start = now()
        tensors = train(CellTensors.of(own, inputs, device), inputs)[0]
        seconds = now() - start
    model.module.load_state_dict({name: torch.tensor(x) for name, x in tensors.items()})
    return held_out_elbo(model, stock["held"]), seconds


def compare(name: str) -> None:
    cells = load(name)
    config = {"samples": "", "preset": "paper", "scaling": {"by": "technology"}}
    inputs, ours = ModelInputs.fit(cells, load_config(config).recipe), {}
    for batch_size in given.batch_sizes:
        stock = kept_stock(name, cells, inputs, batch_size)
        target, reached = stock["elbo"], np.flatnonzero(stock["curve"] >= stock["elbo"])
        seconds = stock["seconds"][reached[0] if len(reached) else -1]
        for steps in BUDGETS:
            if steps not in ours:
                ours[steps] = run_ours(cells, inputs, stock, steps)
            if ours[steps][0] >= target:
                break
        elbo, own = ours[steps]
        print(
            f"{name}, {cells.n_obs} cells, stock at batch {batch_size}"
            f"{' (capped)' if stock['capped'] else ''}: ELBO {target:.2f} at {seconds:.0f} s, "
            f"{len(stock['seconds'])} epochs in all. "
            f"Ours, {steps} steps: {elbo:.2f} at {own:.1f} s, "
            + (f"{seconds / own:.0f}x sooner." if elbo >= target else "NOT REACHED."),
            flush=True,
        )
    usual = schedule(inputs.recipe.training, len(stock["train"]), cells.n_vars).steps
    for times in given.lengths:
        elbo, own = run_ours(cells, inputs, stock, times * usual)
        print(f"{name}, {times}x our default of {usual} steps: {elbo:.2f} at {own:.1f} s.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("tasks", nargs="+", choices=list(tasks.TASKS))
    parser.add_argument("--batch-sizes", nargs="+", type=int, default=[128, 1024])
    parser.add_argument("--cap", type=float, help="minutes after which stock is stopped")
    parser.add_argument("--keep", type=Path, help="a folder in which stock's runs are reused")
    parser.add_argument("--lengths", nargs="*", type=int, default=[1, 2, 4])
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    device = choose_device(given.device)
    now = time.process_time if device.type == "cpu" else time.perf_counter
    torch.set_num_threads(1)
    for task in given.tasks:
        compare(task)
