"""Where the model runs."""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch

from cytovi_workflow.core.errors import UNUSED_GPU, WorkflowError

log = logging.getLogger(__name__)

OLDER = (
    "use the environment for older GPUs: `gpu_environment: older` in the profile with --sdm conda, "
    "or else install torch==2.7.1."
)
REMEDIES = {
    "no kernel image": f"It has no code for this card. For a P100 or V100, {OLDER}",
    "too old": f"Have the driver updated or, with driver 525 or later, {OLDER}",
    "not compiled with CUDA": "Install a CUDA build of torch.",
    "": "Check that nvidia-smi works where the job runs, and shows a free card.",
}
"""By a part of torch's message."""


def _run_a_kernel() -> float:
    """`is_available` is true even of a card for which this build of torch has no code."""
    ones = torch.ones(8, 8, device="cuda")
    return (ones @ ones).sum().item()


def gpu_is_at_hand() -> bool:
    """Torch counts the cards even where their driver is too old for it."""
    given = os.environ.get("CUDA_VISIBLE_DEVICES", "") not in ("", "-1", "NoDevFiles")
    return given or torch.cuda.device_count() > 0


@cache
def gpu_fault() -> str:
    """Why no GPU can be used here, and what to change. Empty if one can."""
    try:
        _run_a_kernel()
    # A build without CUDA raises AssertionError.
    except (RuntimeError, AssertionError, torch.cuda.DeferredCudaCallError) as error:
        cause = re.split(r"\n|\. ", str(error).strip())[0]
        remedy = next(text for sign, text in REMEDIES.items() if sign in cause)
        return f'Torch {torch.__version__} says "{cause}". {remedy}'
    return ""


def choose_device(wanted: str) -> torch.device:
    if wanted != "cpu" and not gpu_fault():
        log.info("Device %s: using the GPU (%s).", wanted, torch.cuda.get_device_name())
        return torch.device("cuda")
    if wanted == "cuda":
        raise WorkflowError(
            f"training.device is cuda, but torch finds no GPU here that it can use. {gpu_fault()} "
            "Or set training.device to auto."
        )
    if wanted == "auto" and gpu_is_at_hand():
        log.warning("%s %s", UNUSED_GPU, gpu_fault())
    log.info("Device %s: using the CPU.", wanted)
    return torch.device("cpu")


@contextmanager
def reproducible(seed: int) -> Iterator[None]:
    """Seeded and on one thread, so that a fit does not depend on the cores it was given.

    The matrices are too small for more threads to help.
    """
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    # Gradients of unlikely mixture components underflow, and a CPU is slow on such numbers.
    torch.set_flush_denormal(True)
    try:
        # The caller's random state stays as it was. A fit draws on the CPU alone.
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(threads)
