"""From the keys that Snakemake read to the analysis's settings, and the files that they name."""

import json
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from snakemake.common.configfile import load_configfile
from snakemake.utils import update_config

from cytovi_workflow.config.reading import InvalidYaml, read_config, respelt, texts_in, with_texts
from cytovi_workflow.config.root import Config, load_config
from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.ingest.request import IngestSettings
from cytovi_workflow.pipeline.written import RECORDS, write_json

INHERITED = {"samples", "markers", *IngestSettings.model_fields} - {"rows", "reference"}
"""The keys that decide what a file's events are."""
REMEMBERED = f"{RECORDS}/settings.json"


def _merged(*configs: Mapping[str, Any]) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for config in configs:
        update_config(merged, config)
    return merged


def _as_typed(given: dict[str, Any], files: Iterable[str], overrides: Mapping[str, Any]) -> Any:
    plain, spelt = [], []
    for file in filter(Path.is_file, map(Path, files)):
        with suppress(InvalidYaml):
            spelt.append(read_config(file))
            plain.append(load_configfile(file))
    return respelt(given, _merged(*plain, overrides), _merged(*spelt, overrides))


def remember(config: Config, results: Path) -> None:
    """For analyses of a population. Provenance is for publishing, and cuts its paths short."""
    keys = config.model_dump(mode="json", include=INHERITED, exclude_unset=True)
    start = os.path.relpath(Path.cwd(), results.resolve())
    write_json(results / REMEMBERED, {"start": start, "keys": keys})


def _inherited(parent: Path) -> dict[str, Any]:
    """A finished analysis's input settings, with paths that hold from anywhere."""
    if (parent / REMEMBERED).is_file():
        stored = json.loads((parent / REMEMBERED).read_bytes())
    elif (published := parent / "provenance/config.yaml").is_file():
        keys = read_config(published)
        depth = len(Path(keys["pathvars"].get("results", "results")).parts)
        stored = {"start": "../" * depth, "keys": keys}
    else:
        raise WorkflowError(
            f"population.results: {parent} does not say how its files were read. "
            "Run that analysis to its end first."
        )
    start = (parent / stored["start"]).resolve()
    keys = {key: value for key, value in stored["keys"].items() if key in INHERITED}
    return with_texts(keys, lambda text: str(start / text) if _is_file(start / text) else text)


def _is_file(path: str | Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113  (Path's raises on a text that is too long)


def settings_of(
    given: dict[str, Any], files: Iterable[str], overrides: Mapping[str, Any]
) -> Config:
    """`given` is Snakemake's `config`, which it made of `files` and the command's `overrides`."""
    keys = _as_typed(given, files, overrides)
    if isinstance(population := keys.get("population"), dict):
        parent = Path(str(population.get("results"))).expanduser().resolve()
        if (parent / "samples").is_dir():
            own = {key: value for key, value in keys.items() if value is not None}
            keys = _merged(_inherited(parent), own)
    return load_config(keys)


def named_files(config: Config) -> list[str]:
    """The sheets, matrices and workspaces that the config names."""
    return list(filter(_is_file, texts_in(config.model_dump(mode="json"))))
