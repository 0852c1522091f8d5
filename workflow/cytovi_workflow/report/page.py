"""Gather the sections into one page that needs no other file."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from cytovi_workflow import __version__
from cytovi_workflow.report import embedding
from cytovi_workflow.report.contents import Contents, Item, MethodsText
from cytovi_workflow.report.headings import headings
from cytovi_workflow.report.summary import Summary

# Bytes. What the cells, tables and files leave of the page's budget goes to its pictures.
PAGE_BUDGET = 19_400_000
EXPLORER_BUDGET = 4_500_000
TABLE_BUDGET = 2_000_000
LEAST_FOR_PICTURES = 3_000_000
SHORT_SOURCE_ROWS = 300
# By the start of a section's folder. Any other goes under `OTHERS`.
TABS = {
    "Comparisons": ("comparison_", "scores_", "samples", "expression"),
    "Populations": ("populations",),
    "Quality": ("cohort", "input", "mapping", "training", "correction"),
    "Benchmarks": ("benchmark_",),
}
OTHERS = "Other analyses"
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


def _tabs(sections: Mapping[Path, Contents]) -> dict[str, list[tuple[str, str]]]:
    """Each tab's views, as anchor and title."""
    tabs: dict[str, list[tuple[str, str]]] = {
        "Summary": [("summary", "Summary")],
        "Comparisons": [],
        "Populations": [("populations", "All populations")],
        "Explore": [("explorer", "Explore the cells")],
        OTHERS: [],
        "Quality": [],
        "Benchmarks": [],
        "Methods": [("methods", "Methods")],
    }
    numbered = enumerate(sections.items(), 1)
    for number, (folder, section) in sorted(numbered, key=lambda one: one[1][1].fdr is None):
        tab = next((tab for tab, starts in TABS.items() if folder.name.startswith(starts)), OTHERS)
        tabs[tab].append((f"section-{number}", section.title))
    return {tab: views for tab, views in tabs.items() if views}


def _tables(items: Mapping[Path, Item], sections: Mapping[Path, Contents]) -> dict[Path, dict]:
    """Those that someone would read: a figure's source of single cells is only a download."""
    read = [tsv for tsv, i in items.items() if i.kind == "table" or i.rows <= SHORT_SOURCE_ROWS]
    return {
        tsv: {
            "name": items[tsv].name,
            "section": sections[tsv.parent].title,
            "fdr": sections[tsv.parent].fdr,
            "columns": rows[0],
            "headings": headings(rows, sections[tsv.parent].headings),
            "rows": rows[1:],
            "total": items[tsv].rows,
        }
        for tsv, rows in embedding.tables(read, TABLE_BUDGET).items()
        if rows
    }


def render(
    template: Path,
    title: str,
    sections: Mapping[Path, Contents],
    explorer: dict[str, Any],
    cards: dict[str, Any],
) -> str:
    items = {f / f"{item.name}.tsv": item for f, one in sections.items() for item in one.items}
    figures = [tsv for tsv, item in items.items() if item.kind == "figure"]
    tables = _tables(items, sections)
    data = embedding.as_json(
        {
            "explorer": explorer,
            **cards,
            "tables": list(tables.values()),
            "hits": [[hit.model_dump() for hit in one.hits] for one in sections.values()],
            "gates": [gate.model_dump() for one in sections.values() for gate in one.gates],
        }
    )
    room, files = PAGE_BUDGET - len(data.encode()), dict[Path, str]()
    # What a paper needs goes in first, and the figures' source tables last.
    pdfs = [tsv.with_suffix(".pdf") for tsv in figures]
    for paths in ([*pdfs, *tables], [tsv for tsv in items if tsv not in tables]):
        files |= (packed := embedding.files(paths, room - LEAST_FOR_PICTURES))
        room -= sum(map(len, packed.values()))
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
    return jinja.get_template(template.name).render(
        title=title,
        tabs=_tabs(sections),
        sections=sections,
        summary=Summary(sections),
        methods=methods,
        references=references,
        pictures=embedding.pictures([tsv.with_suffix(".png") for tsv in figures], room),
        tables=list(tables),
        files=files,
        data=data,
    )
