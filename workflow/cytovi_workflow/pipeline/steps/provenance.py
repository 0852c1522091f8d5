"""Record what an analysis was run on and with."""

import hashlib
import platform
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from cytovi_workflow.formats.store import read_header
from cytovi_workflow.sheets.tables import write_table


def checksum(path: str) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def run(
    events: list[Path],
    other_files: list[str],
    folder: Path,
    sources: list[tuple[str, str]],
    config: dict[str, Any],
    workflow: dict[str, str],
) -> None:
    """`sources` has each sample's name and file; ingest took its checksum as it read it."""
    folder.mkdir()
    resolved = yaml.safe_dump(config, sort_keys=False, allow_unicode=True)
    (folder / "config.yaml").write_text(resolved, "utf-8")

    inputs = [
        (name, file, read_header(store).sha256)
        for (name, file), store in zip(sources, events, strict=True)
    ]
    inputs += [("", path, checksum(path)) for path in other_files]
    write_table(pd.DataFrame(inputs, columns=["sample", "file", "sha256"]), folder / "inputs.tsv")

    installed = {package.name: package.version for package in distributions()}
    system = {"python": platform.python_version(), "platform": platform.platform()}
    software = workflow | system | dict(sorted(installed.items())) | workflow
    write_table(
        pd.DataFrame(software.items(), columns=["name", "version"]), folder / "software.tsv"
    )
