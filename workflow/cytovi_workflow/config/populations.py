"""Settings for cell types and clusters."""

from pathlib import PurePath
from typing import Self

from pydantic import Field, field_validator, model_validator

from cytovi_workflow.config.base import Names, Settings


class Clustering(Settings):
    """Leiden clusters and UMAP of the latent space."""

    resolution: float = Field(default=0.5, gt=0)
    """Higher gives more clusters."""
    neighbours: int = Field(default=15, ge=3)
    """Neighbours per cell in the graph."""
    cells: int = Field(default=30_000, ge=100)
    """Cells in the graph, rare ones kept. All other events follow their neighbours."""


class Annotation(Settings):
    """Names for clusters."""

    names: str | None = None
    """A filled-in copy of `results/annotation/draft.tsv`. Clusters with one name are merged."""
    markers: str | None = None
    """A sheet of `cell_type`, `positive` and `negative` markers. `names` wins where both apply."""
    thresholds: dict[str, float] = {}
    """Per marker, the transformed value above which a cluster's median is positive."""

    @field_validator("names")
    @classmethod
    def _is_a_copy(cls, names: str | None) -> str | None:
        if names and PurePath(names).parts[-2:] == ("annotation", "draft.tsv"):
            raise ValueError(
                "the draft is written anew when the clusters change, which would lose your names: "
                "copy it beside the config and give the copy's path"
            )
        return names

    @property
    def given(self) -> bool:
        return bool(self.names or self.markers)


class Population(Settings):
    """The cells to analyse again on their own."""

    results: str
    """The results folder of a finished analysis of the same samples."""
    clusters: Names = []
    """Its clusters to keep."""
    cell_types: Names = []
    """Its annotated cell types to keep."""
    labels: Names = []
    """Labels to keep: an event's given label, or else its predicted one."""

    @model_validator(mode="after")
    def _names_something(self) -> Self:
        if not (self.clusters or self.cell_types or self.labels):
            raise ValueError("name the cells to keep in 'clusters', 'cell_types' or 'labels'")
        return self
