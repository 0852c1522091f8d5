"""What one analysis hands to the report: a folder of figures, tables and a few sentences."""

from pathlib import Path
from types import TracebackType
from typing import Literal, Self

import pandas as pd
from matplotlib.figure import Figure
from pydantic import BaseModel

from cytovi_workflow.tables import write_table

Topic = Literal["analysed", "dropped", "correction", "differences", "other"]


class Item(BaseModel):
    kind: Literal["figure", "table"]
    name: str
    caption: str


class Contents(BaseModel):
    title: str
    findings: list[tuple[Topic, str]] = []
    cautions: list[str] = []
    notes: list[str] = []
    methods: list[str] = []
    references: list[str] = []
    items: list[Item] = []


class Section:
    """Use as `with Section(folder, title) as section:`. All text is plain, never HTML."""

    def __init__(self, folder: Path, title: str) -> None:
        self.folder = folder
        self.contents = Contents(title=title)

    def __enter__(self) -> Self:
        self.folder.mkdir(parents=True, exist_ok=True)
        return self

    def __exit__(self, kind: object, error: object, trace: TracebackType | None) -> None:
        (self.folder / "section.json").write_text(self.contents.model_dump_json(), "utf-8")

    def finding(self, topic: Topic, text: str) -> None:
        """A sentence for the summary at the top of the report."""
        self.contents.findings.append((topic, text))

    def caution(self, text: str) -> None:
        """A sentence for the summary's list of what not to trust."""
        self.contents.cautions.append(text)

    def note(self, text: str) -> None:
        """A sentence shown in this section only."""
        self.contents.notes.append(text)

    def method(self, text: str, *references: str) -> None:
        """A sentence for the methods paragraph, saying what really ran, and what it cites."""
        self.contents.methods.append(text)
        self.contents.references.extend(references)

    def table(self, name: str, table: pd.DataFrame, caption: str) -> None:
        write_table(table, self.folder / f"{name}.tsv")
        self.contents.items.append(Item(kind="table", name=name, caption=caption))

    def figure(self, name: str, figure: Figure, source: pd.DataFrame, caption: str) -> None:
        """Save a figure as PDF and PNG, beside the table it was drawn from."""
        figure.savefig(self.folder / f"{name}.pdf", dpi=200, metadata={"CreationDate": None})
        figure.savefig(self.folder / f"{name}.png", dpi=110)
        write_table(source, self.folder / f"{name}.tsv")
        self.contents.items.append(Item(kind="figure", name=name, caption=caption))
