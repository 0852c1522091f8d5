"""A config file as its author meant it.

YAML 1.1, which Snakemake reads, takes the level `010` for 8, `NO` for false and `1:10` for 70,
and keeps only the last of two equal keys.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import yaml

from cytovi_workflow.config.base import Spelt
from cytovi_workflow.core.errors import WorkflowError

TAG = "tag:yaml.org,2002:"


class _Loader(yaml.SafeLoader):
    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        lines: dict[str, int] = {}
        for key, _ in node.value:
            line = key.start_mark.line + 1
            if (name := str(key.value)) in lines:
                raise WorkflowError(
                    f"has the key '{name}' twice, in lines {lines[name]} and {line}, and the first "
                    "would be ignored. Put all its settings under one."
                )
            lines[name] = line
        return node

    def construct_spelt(self, node: yaml.ScalarNode) -> Any:
        text = node.value
        if node.tag == f"{TAG}timestamp" or ":" in text:
            return text
        value = (
            int(text)
            if text.isdecimal()
            else yaml.SafeLoader.yaml_constructors[node.tag](self, node)
        )
        return value if str(value) == text and not isinstance(value, bool) else Spelt(text, value)


for _kind in ("bool", "int", "float", "timestamp"):
    _Loader.add_constructor(TAG + _kind, _Loader.construct_spelt)


def read_config(path: Path) -> dict[str, Any]:
    """The keys of a YAML or JSON file, for `load_config`."""
    try:
        keys = yaml.load(path.read_text("utf-8"), _Loader)
    except WorkflowError as error:
        raise WorkflowError(f"{path} {error}") from None
    except UnicodeError:
        raise WorkflowError(f"{path} is not in UTF-8. Save it again in that encoding.") from None
    except yaml.YAMLError as error:
        raise InvalidYaml(f"{path} is not valid YAML: {error}") from None
    if not isinstance(keys, dict):
        raise WorkflowError(f"{path} has no keys. It needs at least `samples: samples.tsv`.")
    return keys


class InvalidYaml(WorkflowError):
    """Snakemake may still read the file: as JSON with tabs, or with Python's tags."""


def respelt(given: Any, plain: Any, spelt: Any) -> Any:
    """`given`, with the spelling of `spelt` wherever it still holds YAML's reading, `plain`."""
    if given == plain:
        return spelt
    if not (isinstance(given, dict) and isinstance(plain, dict) and len(plain) == len(spelt)):
        return given
    own = dict(zip(plain, spelt.values(), strict=True))
    if given.keys().isdisjoint(plain):  # A module may be handed one section of the file.
        return next((own[key] for key in plain if plain[key] == given), given)
    return {
        key: respelt(value, plain[key], own[key]) if key in plain else value
        for key, value in given.items()
    }


def with_texts(settings: Any, change: Callable[[str], Any]) -> Any:
    """The same settings, with every value that is text changed."""
    if isinstance(settings, dict):
        return {key: with_texts(value, change) for key, value in settings.items()}
    if isinstance(settings, list):
        return [with_texts(value, change) for value in settings]
    return change(settings) if isinstance(settings, str) else settings


def texts_in(settings: Any) -> list[str]:
    texts: list[str] = []
    with_texts(settings, texts.append)
    return list(dict.fromkeys(texts))
