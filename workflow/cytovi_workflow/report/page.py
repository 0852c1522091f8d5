"""Gather the sections into one page that needs no other file."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from cytovi_workflow import __version__
from cytovi_workflow.report import embedding
from cytovi_workflow.report.contents import INDEX, Contents, Item, MethodsText, Topic

# Bytes. With the page's own text they stay under 20 MB.
PICTURE_BUDGET = 9_000_000
TABLE_BUDGET = 3_500_000
EXPLORER_BUDGET = 5_000_000
SHORT_SOURCE_ROWS = 300
HEADINGS: dict[Topic, str] = {
    "analysed": "What was analysed",
    "dropped": "What was dropped, and why",
    "correction": "Whether correction helped",
    "differences": "What differs between groups",
    "other": "Other results",
}
SNAKEMAKE = "Mölder F et al. Sustainable data analysis with Snakemake. F1000Research 10, 33 (2021)."


def cited(methods: Sequence[MethodsText]) -> tuple[str, list[str]]:
    """The methods as one paragraph with numbered citations, and the references in that order."""
    numbers: dict[str, int] = {}
    sentences = []
    for method in methods:
        cites = sorted({numbers.setdefault(name, len(numbers) + 1) for name in method.references})
        marks = f" [{', '.join(map(str, cites))}]" if cites else ""
        sentences.append(f"{method.text.removesuffix('.')}{marks}.")
    return " ".join(dict.fromkeys(sentences)), list(numbers)


def _is_read(item: Item, tsv: Path) -> bool:
    """Whether someone would read this table: a figure's source of single cells is only linked."""
    with tsv.open(encoding="utf-8") as file:
        has_tests = "fdr" in file.readline().rstrip("\n").split("\t")
    return item.kind == "table" or item.rows <= SHORT_SOURCE_ROWS or has_tests


def render(
    template: Path, title: str, folders: Sequence[Path], home: Path, explorer: dict[str, Any]
) -> str:
    """The page. Its links to PDFs and tables start from the folder `home`."""
    sections = {f: Contents.model_validate_json((f / INDEX).read_bytes()) for f in folders}
    items = [(folder, item) for folder, section in sections.items() for item in section.items]
    pngs = [folder / f"{item.name}.png" for folder, item in items if item.kind == "figure"]
    tsvs = [tsv for folder, item in items if _is_read(item, tsv := folder / f"{item.name}.tsv")]
    numbered = list(enumerate(sections.values(), 1))
    summary = {
        heading: [(n, text) for n, s in numbered for about, text in s.findings if about == topic]
        for topic, heading in HEADINGS.items()
    }
    workflow = MethodsText(
        text=f"The analysis was run by cytovi-workflow {__version__}, on Snakemake.",
        references=[SNAKEMAKE],
    )
    methods, references = cited([*(m for s in sections.values() for m in s.methods), workflow])
    jinja = Environment(
        loader=FileSystemLoader(template.parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    jinja.filters["link"] = lambda path: quote(os.path.relpath(path, home))
    return jinja.get_template(template.name).render(
        title=title,
        sections=sections,
        summary=summary,
        cautions=[(n, text) for n, s in numbered for text in dict.fromkeys(s.cautions)],
        methods=methods,
        references=references,
        pictures=embedding.pictures(pngs, PICTURE_BUDGET),
        tables=embedding.tables(tsvs, TABLE_BUDGET),
        explorer=explorer,
    )
