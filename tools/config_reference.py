"""Write config/schema.json and config/README.md from the config models."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from cytovi_workflow.config.root import PRESETS, Config

ROOT = Path(__file__).resolve().parent.parent
INTRODUCTION = """\
# Config keys

<!-- Written by `make generated` from workflow/cytovi_workflow/config/. -->

Only `samples` is required. Relative paths start at the working directory, and a misspelt key is an
error that suggests the right one. [schema.json](schema.json) gives an editor completion.
"""
TYPES = {"string": "text", "boolean": "true or false", "object": "mapping"}
BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}
SCHEMA = Config.model_json_schema()
Node = dict[str, Any]


def alternatives(node: Node) -> Iterator[Node]:
    if "$ref" in node:
        yield from alternatives(SCHEMA["$defs"][node["$ref"].rpartition("/")[2]])
    elif "anyOf" in node:
        for option in node["anyOf"]:
            yield from alternatives(option)
    elif node.get("type") != "null":
        yield node


def sections_in(node: Node, path: str) -> Iterator[tuple[str, Node]]:
    """The sections that a key holds: itself, one per name, or one per item of a list."""
    for option in alternatives(node):
        if "properties" in option:
            yield path, option
        elif isinstance(values := option.get("additionalProperties"), dict):
            yield from sections_in(values, f"{path}.NAME")
        elif "items" in option:
            yield from sections_in(option["items"], f"{path}[]")


def values_of(node: Node) -> str:
    def one(option: Node) -> str:
        if "enum" in option or "const" in option:
            return ", ".join(f"`{value}`" for value in option.get("enum") or [option["const"]])
        if "properties" in option:
            return "section"
        if "prefixItems" in option:
            return f"[{', '.join(map(values_of, option['prefixItems']))}]"
        if "items" in option:
            return f"list of {values_of(option['items'])}"
        if isinstance(values := option.get("additionalProperties"), dict):
            return f"name: {values_of(values)}"
        kind = option.get("type", "any")
        bounds = [f"{sign} {option[name]:,}" for name, sign in BOUNDS.items() if name in option]
        return f"{TYPES.get(kind, kind)} {', '.join(bounds)}".strip()

    return " or ".join(dict.fromkeys(map(one, alternatives(node))))


def flow(value: Any) -> str:
    return f"`{yaml.safe_dump([value], default_flow_style=True, width=999).strip()[1:-1]}`"


def tables(path: str, section: Node, seen: dict[str, str]) -> Iterator[str]:
    if path:
        yield f"\n## `{path}`\n"
        if (first := seen.setdefault(section["title"], path)) != path:
            yield f"The same keys as `{first}`."
            return
        yield section.get("description", "")
    yield "\n| Key | Values | Default | Meaning |\n|---|---|---|---|"
    inner = []
    for key, node in section["properties"].items():
        held = list(sections_in(node, f"{path}.{key}".lstrip(".")))
        meaning = node.get("description") or (held[0][1].get("description", "") if held else "")
        default = node.get("default")
        shown = "" if held or default in (None, [], {}) else flow(default)
        shown = "required" if key in section.get("required", []) else shown
        cells = [f"`{key}`", values_of(node), shown, " ".join(meaning.split())]
        yield "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"
        inner += held
    for inner_path, inner_section in inner:
        yield from tables(inner_path, inner_section, seen)


def presets() -> Iterator[str]:
    yield "\n## Presets\n\n| `preset` | Sets |\n|---|---|"
    for name, sections in PRESETS.items():
        yield f"| `{name}` | {flow(sections)} |"


def files() -> dict[Path, str]:
    reference = [INTRODUCTION.rstrip(), *tables("", SCHEMA, {}), *presets()]
    return {
        ROOT / "config/README.md": "\n".join(reference) + "\n",
        ROOT / "config/schema.json": json.dumps(SCHEMA, indent=1) + "\n",
    }


if __name__ == "__main__":
    for file, text in files().items():
        file.write_text(text, "utf-8")
