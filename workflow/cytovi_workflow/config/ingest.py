"""Settings for reading, compensating and exporting files."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from cytovi_workflow.config.base import Settings

Technology = Literal["flow", "spectral", "cytof", "citeseq"]
Method = Literal["arcsinh", "logicle", "biexponential", "log1p", "none"]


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


class Biexponential(Settings):
    """FlowJo's biexponential scale, under its names for the parameters."""

    width: float = Field(default=-10, ge=-1000, le=-1)
    """Width basis: about how far the nearly linear part reaches below 0."""
    positive: float = Field(default=4.41854, ge=3.5, le=8)
    """Positive decades."""
    negative: float = Field(default=0, ge=0, le=1)
    """Extra negative decades."""
    max_value: float = Field(default=262_144, gt=0)
    """Top of the scale."""


class Scale(Settings):
    """One transform."""

    method: Method | None = None
    """Default: `arcsinh`. `none` is for data that are already transformed."""
    cofactor: float | None = Field(default=None, gt=0)
    """Of arcsinh. Default: 5 for CyTOF and CITE-seq; for fluorescence, found per marker."""


class Transform(Scale):
    """How raw intensities are transformed. The marker sheet sets single markers."""

    logicle: Logicle = Logicle()
    """Parameters of `method: logicle`."""
    biexponential: Biexponential = Biexponential()
    """Parameters of `method: biexponential`."""
    technology: Technology | None = None
    """Of samples with none in the sheet's `technology` column. Default: recognised."""
    by_technology: dict[Technology, Scale] = {}
    """Another method or cofactor for one technology of a mixed cohort."""
    normalise: bool | None = None
    """Whether beads even out CyTOF drift first. Default: unless a file is normalised already."""
    check: bool = True
    """Whether preflight refuses a transform that does not suit the values."""


class Compensation(Settings):
    """Where the spillover matrix comes from."""

    source: Literal["auto", "file", "workspace", "none"] = "auto"
    """`auto`: the first of `matrix`, `controls`, workspace and file; never on compensated data."""
    matrix: str | None = None
    """A table of spill or of spectra, or a keyword such as `SPILL`. A sample's `spillover` wins."""

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if self.matrix and self.source != "auto":
            raise ValueError(f"`matrix` would be ignored with `source: {self.source}`: remove one")
        return self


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
