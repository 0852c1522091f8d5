"""What a rule asks of a cluster: memory, time and a GPU."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from cytovi_workflow.core.errors import WorkflowError

GPU_REQUESTS: dict[str, dict[str, Any]] = {
    "gpus": {"gpu": 1},
    "gres": {"gres": "gpu:1"},
    "none": {},
}


def megabytes(files: Iterable[str]) -> float:
    """Not `input.size_mb`, which starts an event loop, and warns where one is running."""
    return sum(Path(file).stat().st_size for file in files) / 1e6


def needs(
    memory_mb: int, minutes: int, *, memory_per_mb: float = 0, minutes_per_gb: float = 0
) -> dict[str, Callable[..., int]]:
    """The `resources` of a rule: a base plus a share of its input's size, doubled on each retry."""

    def memory(wildcards: Any, input: Any, attempt: int) -> int:
        return int((memory_mb + memory_per_mb * megabytes(input)) * 2 ** (attempt - 1))

    def runtime(wildcards: Any, input: Any, attempt: int) -> int:
        return int((minutes + minutes_per_gb * megabytes(input) / 1000) * 2 ** (attempt - 1))

    return {"mem_mb": memory, "runtime": runtime}


def gpu_resources(
    defaults: Mapping[str, Any], wanted: Callable[[Any], bool]
) -> dict[str, Callable[[Any], Any]]:
    """The `resources` that ask for one GPU, for the jobs whose wildcards are `wanted`.

    The site says how in its profile's `default-resources`. Its `set-resources` could not: that
    misses the renamed rules of a module, and cannot know whether a job will use a GPU.
    """
    site = {name: str(resource.raw).strip("'\"") for name, resource in defaults.items()}
    if (request := site.get("gpu_request", "gpus")) not in GPU_REQUESTS:
        raise WorkflowError(f"The profile's gpu_request is '{request}': use gpus, gres or none.")
    asked = GPU_REQUESTS[request]
    if asked and "gpu_type" in site:
        kind = site["gpu_type"]
        asked = asked | ({"gres": f"gpu:{kind}:1"} if request == "gres" else {"gpu_model": kind})
    if asked and "gpu_partition" in site:
        asked = asked | {"slurm_partition": site["gpu_partition"]}

    def resource(name: str) -> Callable[[Any], Any]:
        return lambda wildcards: asked[name] if wanted(wildcards) else site.get(name)

    return {name: resource(name) for name in asked}
