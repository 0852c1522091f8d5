"""Import what a default run does, where its jobs would run."""

import importlib
import platform
from pathlib import Path

from cytovi_workflow.pipeline.forking import SHARED_STEPS
from cytovi_workflow.pipeline.written import write_json


def run(findings: Path) -> None:
    for module in ["scvi", *(f"{__package__}.{step}" for step in SHARED_STEPS)]:
        importlib.import_module(module)
    write_json(findings, {"node": platform.node()})
