"""Settings for the optional analyses."""

from typing import Literal

from pydantic import Field

from cytovi_workflow.config.base import Settings


class Simulation(Settings):
    """Simulates the files that the sample sheet names under `simulated/`, and no others."""

    tissue: Literal["blood", "cll", "lineage"] = "blood"
    """Healthy and activated blood, blood with a B-cell tumour, or a branching lineage."""
    events: int = Field(default=2500, ge=1)
    """Events per file, unless the sheet has an `events` column."""
    markers: int | None = Field(default=None, ge=5, le=1000)
    """Markers over all panels. Default: 24 for blood, 14 for cll, 350 for lineage."""
    backbone: int | None = Field(default=None, ge=1)
    """Markers in every panel; the panels share out the rest. Default: 14, or 5 for lineage."""
    affected: str = "case"
    """The value of the sheet's `condition` in which activated CD8 T cells are enriched."""
    batch_effect: float = Field(default=1.0, ge=0, le=2)
    """Strength of the batch effects; 0 gives none."""
    artefacts: float = Field(default=0.03, ge=0, le=0.5)
    """Share of events that are dead cells or doublets, half each."""
    truth: bool = True
    """Write each event's true population and values beside its file."""
    seed: int = Field(default=0, ge=0)
    """Seeds the simulation, apart from the analysis."""


class Clinical(Settings):
    """Per-sample clinical read-outs."""


class Rna(Settings):
    """RNA imputed from CITE-seq."""


class Trajectory(Settings):
    """Pseudotime and fates."""
