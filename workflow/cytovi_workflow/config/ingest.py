"""Settings for reading, compensating, cleaning and exporting files."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from cytovi_workflow.config.base import Settings

Technology = Literal["flow", "spectral", "cytof", "citeseq"]
Method = Literal["arcsinh", "logicle", "log1p", "none"]


class Logicle(Settings):
    """The logicle scale, as in Gating-ML 2.0."""

    t: float = Field(default=262_144, gt=0)
    """Top of the scale."""
    w: float = Field(default=0.5, ge=0)
    """Decades that are nearly linear."""
    m: float = Field(default=4.5, gt=0)
    """Decades in all."""
    a: float = 0
    """Extra negative decades."""

    @model_validator(mode="after")
    def _is_a_scale(self) -> Self:
        if not -self.w <= self.a <= self.m - 2 * self.w or 2 * self.w > self.m:
            raise ValueError("a logicle scale needs w <= m / 2 and -w <= a <= m - 2w")
        return self


class Scale(Settings):
    """One transform."""

    method: Method | None = None
    """Default: `arcsinh`. `none` is for data that are already transformed."""
    cofactor: float | None = Field(default=None, gt=0)
    """Of arcsinh. Default: 500 for flow, 2,000 for spectral flow, 5 for CyTOF and CITE-seq."""


class Transform(Scale):
    """How raw intensities are transformed. The marker sheet sets single markers."""

    logicle: Logicle = Logicle()
    """Parameters of `method: logicle`."""
    technology: Technology | None = None
    """Of samples with none in the sheet's `technology` column. Default: recognised."""
    by_technology: dict[Technology, Scale] = {}
    """Another method or cofactor for one technology of a mixed cohort."""
    check: bool = True
    """Whether preflight refuses a transform that does not suit the values."""


class Compensation(Settings):
    """Where the spillover matrix comes from."""

    source: Literal["auto", "file", "workspace", "none"] = "auto"
    """`auto`: `matrix`, else the workspace's, else the file's; never on compensated data."""
    matrix: str | None = None
    """A CSV of spillover, headed by detectors. The sheet's `spillover` sets one per sample."""

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if self.matrix and self.source != "auto":
            raise ValueError(f"`matrix` would be ignored with `source: {self.source}`: remove one")
        return self


class Gate(Settings):
    """Keep the events within bounds on one channel."""

    channel: str
    """A detector or marker."""
    min: float | None = None
    """Lowest value kept."""
    max: float | None = None
    """Highest value kept."""
    transformed: bool = False
    """Whether the bounds are on the transformed scale, not the instrument's compensated one."""
    panels: list[str] = []
    """The sheet's panels that it applies to. Default: all samples."""

    @model_validator(mode="after")
    def _has_bounds(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("a gate needs `min`, `max` or both")
        if self.min is not None and self.max is not None and self.min >= self.max:
            raise ValueError("a gate's `min` must be below its `max`")
        return self


class Workspace(Settings):
    """Gates drawn in FlowJo 10."""

    file: str
    """The .wsp file. Its samples are matched by file name."""
    population: str | None = None
    """Keep only this population: its name, or the end of its path, as in `Live/T cells`."""
    labels: list[str] | Literal["leaves"] = []
    """Populations that serve as labels; `leaves` takes those that have no subgates."""


class Cleaning(Settings):
    """Which events are removed. Non-finite events always are."""

    automatic: bool | None = None
    """The default of the six steps below. Default: on, unless a workspace population is kept."""
    saturated: bool | None = None
    """Remove events at the top of a marker's range."""
    unstable: bool | None = None
    """Remove stretches of time in which the flow rate or the signal jumps."""
    beads: bool | None = None
    """Remove normalisation and counting beads."""
    dna: bool | None = None
    """Remove CyTOF events with next to no DNA."""
    doublets: bool | None = None
    """Remove doublets, by pulse shape in flow and by DNA and event length in CyTOF."""
    dead: bool | None = None
    """Remove events that are bright in a viability channel."""
    gates: list[Gate] = []
    """Bounds on single channels. An event must pass them all."""
    workspace: Workspace | None = None
    """A FlowJo workspace, for a population to keep, labels and compensation."""

    def runs(self, step: str) -> bool:
        gated_by_hand = self.workspace is not None and self.workspace.population is not None
        choices = (getattr(self, step), self.automatic, not gated_by_hand)
        return next(choice for choice in choices if choice is not None)


class Export(Settings):
    """FCS files for FlowJo. `export: true` writes them with these defaults."""

    layer: Literal["corrected", "imputed", "imputed_draw", "denoised"] = "corrected"
    """The values written. `imputed` leaves measured markers uncorrected."""
    scatter_and_time: bool = True
    """Copy the source file's scatter and time channels, for gating."""

    @model_validator(mode="before")
    @classmethod
    def _accept_true(cls, given: Any) -> Any:
        if given is False:
            raise ValueError("remove the key `export` to write no FCS files")
        return {} if given is True else given
