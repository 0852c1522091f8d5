"""The probe, with torch's own words for each fault. No GPU is needed."""

import pytest
import torch

from cytovi_workflow.core.errors import UNUSED_GPU, WorkflowError
from cytovi_workflow.model import device

NO_KERNEL = RuntimeError(
    "CUDA error: no kernel image is available for execution on the device\n"
    "CUDA kernel errors might be asynchronously reported at some other API call."
)
OLD_DRIVER = RuntimeError(
    "The NVIDIA driver on your system is too old (found version 12020). Please update your driver."
)
NO_CUDA = AssertionError("Torch not compiled with CUDA enabled")
BUSY = RuntimeError("CUDA error: CUDA-capable device(s) is/are busy or unavailable")


@pytest.fixture
def machine(monkeypatch):
    def set_up(error, cards=1, given=None):
        def kernel():
            if error:
                raise error

        monkeypatch.setattr(device, "_run_a_kernel", kernel)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: bool(cards))
        monkeypatch.setattr(torch.cuda, "device_count", lambda: cards)
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "Tesla V100")
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", given or "")

    device.gpu_fault.cache_clear()
    yield set_up
    device.gpu_fault.cache_clear()


@pytest.mark.parametrize(
    ("error", "cause", "remedy"),
    [
        (NO_KERNEL, "no kernel image", "gpu_environment: older"),
        (OLD_DRIVER, "too old (found version 12020)", "torch==2.7.1"),
        (NO_CUDA, "not compiled with CUDA", "CUDA build"),
        (BUSY, "busy or unavailable", "nvidia-smi"),
    ],
)
def test_auto_falls_back_with_the_reason_and_cuda_stops(machine, caplog, error, cause, remedy):
    machine(error)
    assert device.choose_device("auto").type == "cpu"
    (warning,) = (record.message for record in caplog.records if record.levelname == "WARNING")
    assert warning.startswith(UNUSED_GPU) and "\n" not in warning
    with pytest.raises(WorkflowError) as refusal:
        device.choose_device("cuda")
    assert all(cause in text and remedy in text for text in (warning, str(refusal.value)))


@pytest.mark.parametrize(
    ("wanted", "given", "warns"),
    [("auto", "0", True), ("auto", None, False), ("auto", "-1", False), ("cpu", "0", False)],
)
def test_only_a_gpu_that_was_given_and_wanted_is_missed(machine, caplog, wanted, given, warns):
    machine(OLD_DRIVER, cards=0, given=given)
    assert device.choose_device(wanted).type == "cpu"
    assert (UNUSED_GPU in caplog.text) == warns


def test_a_gpu_that_runs_a_kernel_is_used_unless_the_cpu_is_wanted(machine):
    machine(None)
    chosen = [device.choose_device(wanted).type for wanted in ("auto", "cuda", "cpu")]
    assert chosen == ["cuda", "cuda", "cpu"]
