"""Record what an analysis was run on and with."""

import json
import platform
from collections import Counter
from collections.abc import Iterable
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from cytovi_workflow.config.reading import texts_in, with_texts
from cytovi_workflow.formats.store import read_header
from cytovi_workflow.pipeline.written import checksum, file_state, write_json
from cytovi_workflow.sheets.tables import write_table


def checksums(files: list[str], memory: Path) -> list[str]:
    """Every edit of a sheet reruns this step, which so remembers those of unchanged files."""
    known = json.loads(memory.read_bytes()) if memory.is_file() else {}
    states = [f"{file} {file_state(file)}" for file in files]
    found = [known.get(state) or checksum(file) for file, state in zip(files, states, strict=True)]
    write_json(memory, dict(zip(states, found, strict=True)))
    return found


def without_the_machine(files: Iterable[str]) -> dict[str, str]:
    """A name to publish for each absolute path, which may tell a user's name or a server's.

    It starts at the working directory, or else is the shortest end that no other file shares.
    """
    paths = {file: Path(file).expanduser() for file in files}
    ends = Counter(
        path.parts[-length:]
        for path in set(paths.values())
        for length in range(1, len(path.parts) + 1)
    )

    def name(path: Path) -> Path:
        if path.is_relative_to(Path.cwd()):
            return path.relative_to(Path.cwd())
        tails = [path.parts[-length:] for length in range(1, len(path.parts))] or [()]
        return Path(*next((tail for tail in tails if ends[tail] == 1), tails[-1]))

    return {file: str(name(path)) for file, path in paths.items() if path.is_absolute()}


def run(
    events: list[Path],
    named_files: list[str],
    sample_files: list[str],
    folder: Path,
    sources: list[tuple[str, str]],
    config: dict[str, Any],
    workflow: dict[str, str],
    memory: Path,
) -> None:
    """`sources` has each sample's name and file; ingest took its checksum as it read it."""
    own = [file for _, file in sources]
    other_files = sorted({*named_files, *sample_files} - set(own))
    paths = [text for text in texts_in(config) if text.startswith(("/", "~/"))]
    short = without_the_machine([*own, *other_files, *paths])

    def published(text: str) -> str:
        return short.get(text, text)

    folder.mkdir()
    resolved = yaml.safe_dump(with_texts(config, published), sort_keys=False, allow_unicode=True)
    (folder / "config.yaml").write_text(resolved, "utf-8")

    inputs = [
        (name, published(file), read_header(store).sha256)
        for (name, file), store in zip(sources, events, strict=True)
    ]
    inputs += [
        ("", *pair)
        for pair in zip(map(published, other_files), checksums(other_files, memory), strict=True)
    ]
    write_table(pd.DataFrame(inputs, columns=["sample", "file", "sha256"]), folder / "inputs.tsv")

    installed = {package.name: package.version for package in distributions()}
    system = {"python": platform.python_version(), "platform": platform.platform()}
    software = workflow | system | dict(sorted(installed.items())) | workflow
    write_table(
        pd.DataFrame(software.items(), columns=["name", "version"]), folder / "software.tsv"
    )
