"""Where the model runs."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from cytovi_workflow.core.errors import WorkflowError

log = logging.getLogger(__name__)


def choose_device(wanted: str) -> torch.device:
    found = wanted != "cpu" and torch.cuda.is_available()
    if wanted == "cuda" and not found:
        raise WorkflowError(
            "training.device is cuda, but torch finds no GPU here. Run on a GPU node with a CUDA "
            "build of torch, or set training.device to auto."
        )
    name = f"the GPU ({torch.cuda.get_device_name()})" if found else "the CPU"
    log.info("Device %s: using %s.", wanted, name)
    return torch.device("cuda" if found else "cpu")


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch without disturbing the caller's random state."""
    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        torch.manual_seed(seed)
        yield


@contextmanager
def reproducible(seed: int, device: torch.device) -> Iterator[None]:
    """Seeded and on one thread, so that a fit does not depend on the cores it was given.

    The matrices are too small for more threads to help.
    """
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    # Gradients of unlikely mixture components underflow, and a CPU is slow on such numbers.
    torch.set_flush_denormal(True)
    try:
        with seeded(seed, device):
            yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(threads)
