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


class DonorPlot(BaseModel):
    """The values behind a finding. The lists from `group` on have an entry per point."""

    x_title: str
    y_title: str
    groups: list[str] = []
    colours: list[str] = []
    group: list[int] = []
    names: list[str] = []
    y: list[float] = []
    x: list[float] = []
    """Empty where each group has a place of its own."""
    pair: list[int] = []
    """Points with the same number are joined."""
    steps: bool = False
    """Whether each group's points form a survival curve."""


class Hit(BaseModel):
    """A difference that passed its test. Its `text` is among the section's findings too."""

    text: str
    title: str
    level: str
    population: str
    plot: DonorPlot


class Gate(BaseModel):
    name: str
    parent: str
    definition: str
    markers: list[str]
    thresholds: list[float | None]
    clusters: list[str]
    """Those whose cells lie inside."""


class Scale(BaseModel):
    """The words on the colour bar of a column of the cells."""

    title: str
    low: str = ""
    high: str = ""


class Contents(BaseModel):
    title: str
    findings: list[tuple[Topic, str]] = []
    cautions: list[str] = []
    notes: list[str] = []
    methods: list[MethodsText] = []
    items: list[Item] = []
    hits: list[Hit] = []
    gates: list[Gate] = []
    scales: dict[str, Scale] = {}
    headings: dict[str, str] = {}
    """For columns of this section's tables, where the usual heading would say too little."""
    fdr: float | None = None
    """The rate that this section's tables `abundance` and `state` were tested at."""
