"""Settings for the optional analyses."""

from typing import Literal, Self

from pydantic import Field, model_validator

from cytovi_workflow.config.base import Names, Settings

Grouping = Literal["predicted_label", "label", "cluster", "cell_type", "lineage"]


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


class Bounds(Settings):
    """One side or both of a gate on one marker, on the transformed scale."""

    above: float | None = None
    """Keep events with a higher value."""
    below: float | None = None
    """Keep events with a lower value."""

    @model_validator(mode="after")
    def _holds_something(self) -> Self:
        if self.above is None and self.below is None:
            raise ValueError("give 'above', 'below' or both")
        if self.above is not None and self.below is not None and self.above >= self.below:
            raise ValueError("no event can lie inside: 'above' must be less than 'below'")
        return self


class Outcome(Settings):
    """What a decision tree learns to tell from the read-outs."""

    column: str
    """The column of the sample sheet. Samples where it is blank are predicted, never trained on."""
    positive: Names = Field(min_length=1)
    """Its level, or pooled levels, that count as positive; all others are negative."""
    split: str | None = None
    """A column of `train` and `test`, scored besides the cross-validation."""
    depth: int = Field(default=3, ge=1, le=10)
    """Depth of the tree."""
    folds: int = Field(default=5, ge=2)
    """Folds of the cross-validation. A donor's samples stay together."""


class Clinical(Settings):
    """Per-sample read-outs of a population. For research, not diagnosis."""

    column: Grouping = "predicted_label"
    """What names the populations."""
    population: Names = []
    """The level, or pooled levels, to read out. Default: each level in turn."""
    parent: Names = []
    """The levels that, with the population, make up the whole. Default: all retained events."""
    ratio: tuple[str, str] | None = None
    """Two measured markers whose ratio is taken in the population, such as `[Kappa, Lambda]`."""
    min_events: int = Field(default=20, ge=1)
    """With fewer events the population is undetectable."""
    gate: dict[str, Bounds] = {}
    """A manual gate for all samples, as the baseline: `{CD19: {above: 2}, CD3: {below: 1.5}}`."""
    outcome: Outcome | None = None
    """Classify samples from their read-outs."""


class Rna(Settings):
    """RNA imputed from the cohort's CITE-seq samples."""

    neighbours: int = Field(default=20, ge=1, le=200)
    """CITE-seq cells averaged per cytometry cell."""
    genes: int = Field(default=4000, ge=1)
    """How many of the most variable genes to impute, besides those of markers."""
    include: Names = []
    """Genes to impute in any case."""
    marker_genes: dict[str, str] = {}
    """The gene of each marker that the built-in list lacks or gets wrong."""
    every_event: bool = False
    """Also write each cytometry sample's every event: 16 kB each for 4,000 genes."""
    denoise: bool = False
    """Denoise and batch-correct the CITE-seq proteins and RNA with totalVI first."""
    check: bool = False
    """Compare with scVI clusters of the measured RNA."""
    epochs: int | None = Field(default=None, ge=1)
    """Epochs of totalVI and scVI. Default: scvi-tools' own, at most 400."""

    @property
    def asked(self) -> list[str]:
        """The genes that the config names."""
        return [*self.include, *self.marker_genes.values()]


class Trajectory(Settings):
    """Pseudotime and fates between a start population and end populations."""

    column: Grouping = "predicted_label"
    """What names the populations."""
    start: Names = Field(min_length=1)
    """The level, or pooled levels, where the lineage begins."""
    ends: Names = Field(min_length=1)
    """The levels where it ends, one per fate."""
    exclude: Names = []
    """Levels that are no part of the lineage."""
    pseudotime: Literal["palantir", "dpt"] = "palantir"
    """Which of the two orders fates and trends. Both are computed."""
    cells: int = Field(default=10_000, ge=200, le=50_000)
    """Cells in the graph. The cohort's other cells follow their neighbours."""
    components: int = Field(default=30, ge=2)
    """The most principal components of the imputed markers; those that are noise are dropped."""
    neighbours: int = Field(default=30, ge=5, le=100)
    """Neighbours per cell in the graph."""
