"""Settings for cell types and clusters."""

from pathlib import Path, PurePath
from typing import Literal, Self, get_args

from pydantic import BaseModel, Field, PositiveFloat, field_validator, model_validator

from cytovi_workflow.config.base import Names, Settings

BuiltIn = Literal["human", "mouse"]


class Clustering(Settings):
    """Leiden clusters within each cell type, and the UMAP."""

    resolution: float = Field(default=0.4, gt=0)
    """Higher gives more clusters."""
    split: dict[str, PositiveFloat] = {}
    """Lineages or cell types to cluster on their own, each at a resolution: `{CD8 TEMRA: 1}`."""
    space: Literal["markers", "latent"] = "markers"
    """What is clustered: the corrected type markers, or the latent as in the paper."""
    neighbours: int = Field(default=15, ge=3)
    """Neighbours per cell in the graph."""
    cells: int = Field(default=30_000, ge=100)
    """Cells in the graph, rare ones kept. All other events join the nearest cluster."""


class Annotation(Settings):
    """The names of cell types. Without this section, the built-in definitions give them."""

    names: str | None = None
    """A filled-in copy of `results/annotation/draft.tsv`. Clusters with one name are one type."""
    markers: str | None = None
    """A sheet that defines cell types by markers, or the built-in `human` or `mouse`."""
    thresholds: dict[str, float] = {}
    """Per marker, the transformed value above which a cell is positive. Default: from the data."""

    @property
    def files(self) -> list[str]:
        return [self.markers] if self.markers and self.markers not in get_args(BuiltIn) else []

    @field_validator("names")
    @classmethod
    def _is_a_copy(cls, names: str | None) -> str | None:
        if names and PurePath(names).parts[-2:] == ("annotation", "draft.tsv"):
            raise ValueError(
                "the draft is written anew when the clusters change, which would lose your names: "
                "copy it beside the config and give the copy's path"
            )
        return names


class Naming(BaseModel):
    """All that decides the cell types, gathered from several sections and the marker sheet."""

    definitions: BuiltIn | Path | None = Field(default=None, union_mode="left_to_right")
    thresholds: dict[str, float] = {}
    classes: dict[str, str] = {}
    encoder_markers: list[str] | None = None


class Population(Settings):
    """The cells to analyse again on their own."""

    results: str
    """The results folder of a finished analysis of the same samples."""
    clusters: Names = []
    """Its clusters to keep, by name or by number."""
    cell_types: Names = []
    """Its cell types or lineages to keep."""
    labels: Names = []
    """Labels to keep: an event's given label, or else its predicted one."""

    @model_validator(mode="after")
    def _names_something(self) -> Self:
        if not (self.clusters or self.cell_types or self.labels):
            raise ValueError("name the cells to keep in 'clusters', 'cell_types' or 'labels'")
        return self
