"""Settings for comparisons."""

from typing import Literal, Self

from pydantic import Field, model_validator

from cytovi_workflow.config.base import Names, Settings


class Comparison(Settings):
    """One question about the samples."""

    column: str
    """The column of the sample sheet to test. Samples where it is blank are left out."""
    test: Names = []
    """The level, or pooled levels, that a positive effect is higher in. Default: each in turn."""
    reference: Names = []
    """The level, or pooled levels, to compare with. Default: all the rest."""
    continuous: bool = False
    """The column holds numbers, and the effect is per unit of it."""
    paired_by: str | None = None
    """The column that pairs samples. Default: `donor`, if most donors are in both groups."""
    covariates: Names = []
    """Columns to adjust for. A column of numbers enters as a slope, any other by its levels."""
    categorical_covariates: Names = []
    """Columns to adjust for by their levels even though they hold numbers."""
    adjust_batch: bool = True
    """Adjust for batch and panel where they can be estimated."""
    within: dict[str, Names] = {}
    """Use only samples with these levels, such as `{tissue: blood}`."""
    test_imputed: bool = False
    """Also test markers that a sample did not measure, on their imputed values."""
    min_cells: int = Field(default=5, ge=1)
    """Cells that a donor needs in a cluster to enter that cluster's state tests."""
    fdr: float = Field(default=0.05, gt=0, lt=1)
    """The false discovery rate at which figures and the report call a difference."""

    @model_validator(mode="after")
    def _levels_make_sense(self) -> Self:
        if self.continuous and (self.test or self.reference):
            raise ValueError("a continuous comparison has no 'test' or 'reference' level")
        if self.column in self.columns[1:]:
            raise ValueError(
                f"'{self.column}' is tested, so it cannot also pair the samples or be a covariate"
            )
        return self

    @property
    def columns(self) -> list[str]:
        """The tested column, then those that the test adjusts for."""
        pairing = [self.paired_by] if self.paired_by else []
        return [self.column, *pairing, *self.covariates, *self.categorical_covariates]


class Abundance(Settings):
    """Label-free abundance scores and DA clusters."""

    score: Literal["neighbours", "stock"] = "neighbours"
    """`neighbours` compares donors' shares of nearby cells; `stock` is scvi-tools' score."""
    clusters: Literal["kmeans", "leiden"] = "kmeans"
    """How DA clusters are found in the latent joined with the scores."""
    cluster_count: int = Field(default=20, ge=2, le=500)
    """The number of k-means DA clusters."""
    resolution: float = Field(default=1.0, gt=0)
    """The resolution of Leiden DA clusters."""
    permutations: int = Field(default=200, ge=20, le=100_000)
    """Shuffles of the condition behind the p-values of DA clusters."""
    score_weight: float = Field(default=1.0, ge=0)
    """The weight of the scores beside the latent in DA clusters."""


class Expression(Settings):
    """One model-based contrast between groups of cells."""

    column: str = "cluster"
    """`cluster`, `cell_type`, `label`, `predicted_label` or a column of the sample sheet."""
    test: Names = []
    """The level, or pooled levels, that a positive change is higher in. Default: each in turn."""
    reference: Names = []
    """The level, or pooled levels, to compare with. Default: all the rest."""
    within: dict[str, Names] = {}
    """Use only cells with these levels, such as `{cell_type: B cells}`."""
    delta: float = Field(default=0.25, gt=0)
    """The absolute log2 fold change from which a pair of cells counts as different."""
    pairs: int = Field(default=5000, ge=100, le=1_000_000)
    """Pairs of cells drawn per contrast."""
    balance_samples: bool = True
    """Weigh samples equally within a group, instead of by their cells."""
