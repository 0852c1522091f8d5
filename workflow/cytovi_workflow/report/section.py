"""What one analysis hands to the report: a folder of figures, tables and a few sentences."""

import shutil
from pathlib import Path
from types import TracebackType
from typing import Self

import pandas as pd
from matplotlib.figure import Figure

from cytovi_workflow.report.contents import INDEX, Contents, Item, MethodsText, Topic
from cytovi_workflow.report.saving import save
from cytovi_workflow.sheets.tables import write_table


class Section:
    """Use as `with Section(folder, title) as section:`. All text is plain, never HTML."""

    def __init__(self, folder: Path, title: str) -> None:
        self.folder = folder
        self.contents = Contents(title=title)

    def __enter__(self) -> Self:
        self.folder.mkdir(parents=True, exist_ok=True)
        return self

    def __exit__(self, kind: object, error: object, trace: TracebackType | None) -> None:
        (self.folder / INDEX).write_text(self.contents.model_dump_json(), "utf-8")

    def include(self, folder: Path) -> None:
        """Add the files, sentences and gates of a section that another job wrote."""
        for file in folder.glob("[!.]*"):
            shutil.copyfile(file, self.folder / file.name)
        for name, value in Contents.model_validate_json((folder / INDEX).read_bytes()):
            if isinstance(value, list):
                getattr(self.contents, name).extend(value)

    def finding(self, topic: Topic, text: str) -> None:
        """A sentence for the report's first screen."""
        self.contents.findings.append((topic, text))

    def caution(self, text: str) -> None:
        """A sentence for the first screen's list of what not to trust."""
        self.contents.cautions.append(text)

    def note(self, text: str) -> None:
        """A sentence shown in this section only."""
        self.contents.notes.append(text)

    def method(self, text: str, *references: str) -> None:
        """A sentence for the methods paragraph, saying what really ran, and what it cites."""
        self.contents.methods.append(MethodsText(text=text, references=list(references)))

    def table(self, name: str, table: pd.DataFrame, caption: str) -> None:
        write_table(table, self.folder / f"{name}.tsv")
        self.contents.items.append(Item(kind="table", name=name, caption=caption, rows=len(table)))

    def figure(self, name: str, figure: Figure, source: pd.DataFrame, caption: str) -> None:
        """Save a figure as PDF and PNG, beside the table it was drawn from."""
        save(figure, self.folder / f"{name}.pdf", self.folder / f"{name}.png")
        write_table(source, self.folder / f"{name}.tsv")
        self.contents.items.append(
            Item(kind="figure", name=name, caption=caption, rows=len(source))
        )
