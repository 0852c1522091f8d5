"""Write versions.txt from pyproject.toml, and the conda files from both: `pins.py UV`.

A package keeps its version in versions.txt for as long as pyproject.toml allows it.
"""

import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

import yaml
from packaging.requirements import Requirement

ROOT = Path(__file__).resolve().parent.parent
VERSIONS = ROOT / "versions.txt"
PYTHON = "3.12"
# The last release whose default build has kernels for the P100 and V100. It uses CUDA 12.6.
OLDER_TORCH = "torch==2.7.1"
TORCH_AND_CUDA = ("torch==", "triton==", "nvidia-", "cuda-")
HEADER = "# Written by `make generated` from pyproject.toml and versions.txt.\n"


def environments() -> dict[str, list[str]]:
    """What each conda environment must hold. Snakemake itself stays outside them."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    model = [line for line in project["dependencies"] if not line.startswith("snakemake")]
    core = [line for line in model if Requirement(line).name not in ("torch", "scvi-tools")]
    return {
        "core": core,
        "model": model,
        "model-older-gpus": [*model, OLDER_TORCH],
        "trajectory": core + extras["trajectory"],
    }


def resolve(uv: str, *arguments: str, requirements: str = "") -> str:
    command = [uv, "pip", "compile", "--universal", "--python-version", PYTHON, "--no-header"]
    command += ["--no-annotate", *arguments]
    return subprocess.check_output(command, input=requirements, text=True, cwd=ROOT)


def pins_of(uv: str, wanted: list[str]) -> str:
    """The versions of versions.txt, but for those that another torch brings with it."""
    free = TORCH_AND_CUDA if OLDER_TORCH in wanted else ()
    with tempfile.NamedTemporaryFile("w") as kept:
        lines = VERSIONS.read_text().splitlines()
        print(
            *(line for line in lines if not line.startswith(free)), sep="\n", file=kept, flush=True
        )
        return resolve(uv, "-", f"--constraints={kept.name}", requirements="\n".join(wanted))


def main(uv: str) -> None:
    resolve(uv, "pyproject.toml", "--all-extras", "--group=dev", f"--output-file={VERSIONS}")
    for name, wanted in environments().items():
        pins = pins_of(uv, wanted)
        # From pip, since conda-forge's scvi-tools is older than the fixes that we need.
        dependencies = [f"python={PYTHON}", "pip", {"pip": pins.splitlines()}]
        content = {"channels": ["conda-forge"], "dependencies": dependencies}
        (ROOT / "envs" / f"{name}.yaml").write_text(HEADER + yaml.safe_dump(content, width=999))


if __name__ == "__main__":
    main(sys.argv[1])
