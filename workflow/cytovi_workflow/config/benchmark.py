"""Settings for the benchmarks."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, PositiveInt, field_validator

from cytovi_workflow.config.base import Settings
from cytovi_workflow.config.model import Scaling


def _names(given: Any) -> Any:
    """One name may stand for a list of one, and letter case does not matter."""
    names = [given] if isinstance(given, str) else given
    return [str(name).lower() for name in names] if isinstance(names, list) else names


def _distinct(items: list[Any]) -> list[Any]:
    return list(dict.fromkeys(items))


NAMES, DISTINCT = BeforeValidator(_names), AfterValidator(_distinct)
IntegrationMethod = Literal[
    "uncorrected", "cytovi", "harmony", "cycombine", "cytonorm", "fastmnn", "stock_cytovi", "mario"
]
ImputationMethod = Literal["cytovi", "knn", "cytofmerge", "cycombine", "boosted_trees"]
Study = Literal["model_size", "marker_dropout", "noise", "ablation", "removal"]


class Integration(Settings):
    """Batch correction, against other methods. It needs two batches or more."""

    methods: Annotated[list[IntegrationMethod], NAMES, DISTINCT] = [
        "uncorrected",
        "cytovi",
        "harmony",
        "cycombine",
    ]
    """Also `cytonorm` (added to the default if the sheet has anchors), `fastmnn` (scranpy's MNN),
    `stock_cytovi` and `mario`. An empty list turns this benchmark off."""
    scalings: Annotated[list[Scaling], DISTINCT] = []
    """More scalings to run each method on, such as `rank` or `{method: rank, by: batch}`."""
    scored_cells: int = Field(default=8000, ge=200, le=50_000)
    """Cells that the scIB metrics are computed on. Time grows with its square."""
    scorer: Literal["scib-metrics", "numpy"] = "scib-metrics"
    """Either way, scib-metrics computes the scIB metrics."""
    cycombine_ranks: bool = False
    """Whether cyCombine clusters on ranks, not z-scores, as its authors advise across studies."""
    cycombine_covariate: str | None = None
    """A column of the sample sheet whose effect cyCombine keeps."""
    cytonorm_clusters: int = Field(default=10, ge=1, le=100)
    """The most clusters that CytoNorm uses. With few control cells, 1 can be better."""
    stock_epochs: PositiveInt = 1000
    """The most epochs that stock CytoVI trains for. It stops early by itself."""
    mario_python: str = "python"
    """The interpreter of MARIO's environment, if you do not run with `--sdm conda`."""

    @field_validator("scalings", mode="before")
    @classmethod
    def _method_alone(cls, given: Any) -> Any:
        items = given if isinstance(given, list) else [given]
        return [{"method": item.lower()} if isinstance(item, str) else item for item in items]


class Runtime(Settings):
    """Runtime and peak memory of the integration methods against the number of cells."""

    enabled: bool = False
    """Whether to measure the curve."""
    cells: list[Annotated[int, Field(ge=200)]] = Field(
        default=[1000, 10_000, 100_000, 1_000_000], min_length=1
    )
    """The sizes. Beyond the subsample's size, its cells are repeated with a little noise."""
    limit_minutes: PositiveInt = 60
    """A method that takes longer at one size is stopped, and skips the larger ones."""


class Imputation(Settings):
    """Measured markers are hidden, and imputed by the model and by other methods."""

    enabled: bool | None = None
    """Default: on if `hide` is given, or if a model is trained on panels that differ."""
    methods: Annotated[list[ImputationMethod], NAMES, DISTINCT, Field(min_length=1)] = [
        "cytovi",
        "knn",
        "cytofmerge",
        "cycombine",
        "boosted_trees",
    ]
    """The methods to compare."""
    hide: list[Annotated[list[str], Field(min_length=1)]] = []
    """Groups of markers; samples take turns to lack one. Default: up to 10 that panels lack."""
    split: Literal["samples", "cells"] = "samples"
    """`cells` is the paper's: one marker at a time, in half of the cells, with a refit for each."""

    @field_validator("hide", mode="before")
    @classmethod
    def _one_group(cls, given: Any) -> Any:
        items = [given] if isinstance(given, str) else given
        is_flat = isinstance(items, list) and items and not any(isinstance(i, list) for i in items)
        return [items] if is_flat else items


class Robustness(Settings):
    """The paper's robustness studies. Each point of each is a refit."""

    studies: Annotated[list[Study], NAMES, DISTINCT] = []
    """Any of `model_size`, `marker_dropout`, `noise`, `ablation` and `removal`."""
    latent_sizes: list[PositiveInt] = Field(default=[5, 10, 20], min_length=1)
    """For `model_size`."""
    hidden_sizes: list[PositiveInt] = Field(default=[32, 128, 256], min_length=1)
    """For `model_size`."""
    dropout_shares: list[Annotated[float, Field(gt=0, lt=1)]] = Field(
        default=[0.1, 0.25, 0.5, 0.75], min_length=1
    )
    """For `marker_dropout`: the shares of the shared markers that half of the cells lose."""
    noise_levels: list[Annotated[float, Field(gt=0)]] = Field(
        default=[0.1, 0.25, 0.5, 1, 2], min_length=1
    )
    """For `noise`: its standard deviations, in units of each marker's own."""
    ablated_markers: list[str] = []
    """For `ablation`: the markers to leave out, one at a time. Default: every shared marker."""
    removed_types: list[str] = []
    """For `removal`: the labels to remove, one at a time. Default: every label with 30 cells."""
    removed_from: str | None = None
    """For `removal`: the batch that loses them. Default: the first that has labels."""


class Benchmark(Settings):
    """Comparisons with other methods, and checks of the model."""

    cells: int = Field(default=20_000, ge=200)
    """Cells of the subsample that the benchmarks use, shared evenly between batches."""
    seeds: int = Field(default=1, ge=1, le=100)
    """How many seeds to repeat each comparison and study with, counting up from `seed`."""
    integration: Integration = Integration()
    runtime: Runtime = Runtime()
    imputation: Imputation = Imputation()
    predictive_check: bool = False
    """Whether to run the posterior predictive check."""
    robustness: Robustness = Robustness()
