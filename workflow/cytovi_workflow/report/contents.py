"""The index of a section's folder. The page reads this without importing matplotlib."""

from typing import Literal

from pydantic import BaseModel

INDEX = "section.json"
Topic = Literal["analysed", "dropped", "correction", "differences", "other"]


class Item(BaseModel):
    kind: Literal["figure", "table"]
    name: str
    caption: str
    rows: int
    """Of the table, or of the figure's source table."""


class MethodsText(BaseModel):
    text: str
    references: list[str]


class Contents(BaseModel):
    title: str
    findings: list[tuple[Topic, str]] = []
    cautions: list[str] = []
    notes: list[str] = []
    methods: list[MethodsText] = []
    items: list[Item] = []
