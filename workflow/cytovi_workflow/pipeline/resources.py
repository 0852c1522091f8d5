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
MODEL_ENVIRONMENTS = {"current": "model.yaml", "older": "model-older-gpus.yaml"}


def megabytes(files: Iterable[str]) -> float:
    """Not `input.size_mb`, which starts an event loop, and warns where one is running.

    A file that the same submission has yet to make counts as empty.
    """
    return sum(path.stat().st_size for path in map(Path, files) if path.exists()) / 1e6


def needs(
    memory_mb: int, minutes: int, *, memory_per_mb: float = 0, minutes_per_gb: float = 0
) -> dict[str, Callable[..., int]]:
    """The `resources` of a rule: a base plus a share of its input's size, doubled on each retry."""

    def memory(wildcards: Any, input: Any, attempt: int) -> int:
        return int((memory_mb + memory_per_mb * megabytes(input)) * 2 ** (attempt - 1))

    def runtime(wildcards: Any, input: Any, attempt: int) -> int:
        return int((minutes + minutes_per_gb * megabytes(input) / 1000) * 2 ** (attempt - 1))

    return {"mem_mb": memory, "runtime": runtime}


def site_of(defaults: Mapping[str, Any] | None) -> dict[str, str]:
    """A profile's `default-resources`, as they were typed."""
    return {name: str(resource.raw).strip("'\"") for name, resource in (defaults or {}).items()}


def _choice[T](site: Mapping[str, str], line: str, choices: Mapping[str, T]) -> T:
    """The first is the default."""
    *some, last = choices
    if (chosen := site.get(line, some[0])) not in choices:
        raise WorkflowError(f"The profile's {line} is '{chosen}': use {', '.join(some)} or {last}.")
    return choices[chosen]


def use_site_environment(rules: Iterable[Any], site: Mapping[str, str]) -> None:
    """Give the rules that need torch the conda environment that suits the site's GPUs."""
    chosen = _choice(site, "gpu_environment", MODEL_ENVIRONMENTS)
    for rule in rules:
        if rule.conda_env == f"../../envs/{MODEL_ENVIRONMENTS['current']}":
            rule.conda_env = f"../../envs/{chosen}"


def gpu_resources(
    site: Mapping[str, str], wanted: Callable[[Any], bool]
) -> dict[str, Callable[[Any], Any]]:
    """The `resources` that ask for one GPU, for the jobs whose wildcards are `wanted`.

    The site says how in its profile's `default-resources`. Its `set-resources` could not: that
    misses the renamed rules of a module, and cannot know whether a job will use a GPU.
    """
    asked = _choice(site, "gpu_request", GPU_REQUESTS)
    if asked and "gpu_type" in site:
        kind = site["gpu_type"]
        asked = asked | ({"gres": f"gpu:{kind}:1"} if "gres" in asked else {"gpu_model": kind})
    if asked and "gpu_partition" in site:
        asked = asked | {"slurm_partition": site["gpu_partition"]}

    def resource(name: str) -> Callable[[Any], Any]:
        return lambda wildcards: asked[name] if wanted(wildcards) else site.get(name)

    return {name: resource(name) for name in asked}
