"""What a step's results rest on besides its settings: its code, and its libraries' versions."""

import hashlib
import json
import re
from collections.abc import Callable
from functools import cache
from importlib import metadata
from pathlib import Path

from cytovi_workflow import __version__
from cytovi_workflow.pipeline.reach import NAME, Package
from cytovi_workflow.pipeline.written import write_json

PACKAGE = Path(__file__).resolve().parent.parent
REACHED = Path(".snakemake/code")
# They store, draw, check and show. Any other library is taken to decide a step's numbers.
NEUTRAL = {
    *("PIL", "anndata", "ftfy", "h5py", "jinja2", "lxml", "markupsafe", "matplotlib", "psutil"),
    *("pyarrow", "pydantic", "pydantic_core", "pypdfium2", "python_calamine", "rich"),
    *("fontTools", "snakemake", "threadpoolctl", "yaml"),
}
# Where a library is installed under another name, or leaves its arithmetic to others.
DISTRIBUTIONS = {
    "cellrank": ["cellrank", "pygpcca", "scipy"],
    "faiss": ["faiss-cpu"],
    "flowkit": ["flowkit", "flowutils"],
    "scanpy": ["scanpy", "scikit-learn", "scipy"],
    "scib_metrics": ["scib-metrics", "jax", "scikit-learn"],
    "scvi": ["scvi-tools", "torch", "lightning"],
    "sklearn": ["scikit-learn"],
}
# The model is written for scvi-tools, without importing it.
UNSEEN = {"train": ["scvi-tools"]}
PIN = re.compile(r"^\s*- ([\w.-]+) *==? *([^\s;]+)", re.MULTILINE)


@cache
def _source_hash() -> str:
    files = (folder / name for folder, _, names in PACKAGE.walk() for name in names)
    sources = sorted((file for file in files if file.suffix in (".py", ".tsv")), key=str)
    return hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()[:16]


def workflow_version() -> str:
    """With a hash of the code, since a checkout changes between releases."""
    return f"{__version__}+{_source_hash()}"


@cache
def _package() -> Package:
    return Package(PACKAGE)


@cache
def _reached(step: str) -> tuple[str, list[str]]:
    """Kept until the code changes, since every cluster job asks again."""
    stored = REACHED / _source_hash() / f"{step}.json"
    if not stored.is_file():
        write_json(stored, _package().reach(f"{NAME}.pipeline.steps.{step}"))
    code, libraries = json.loads(stored.read_bytes())
    return code, libraries


@cache
def installed(distribution: str) -> str | None:
    return next((found.version for found in metadata.distributions(name=distribution)), None)


def pinned(environment: str) -> dict[str, str]:
    """The versions in the text of a conda file."""
    return {name.lower().replace("_", "-"): version for name, version in PIN.findall(environment)}


def software_of(step: str, version: Callable[[str], str | None] = installed) -> str:
    """Changes with the code that the step can reach, and with the libraries that it calls."""
    code, libraries = _reached(step)
    names = {
        name
        for library in set(libraries) - NEUTRAL
        for name in DISTRIBUTIONS.get(library, [library.replace("_", "-")])
    } | set(UNSEEN.get(step, []))
    return " ".join([code, *(f"{name}={version(name)}" for name in sorted(names))])
