"""Settings for comparisons."""

from typing import Literal, Self

from pydantic import Field, model_validator

from cytovi_workflow.config.base import Names, Settings

KEYS_OF_KIND = {
    "column": {"test", "reference", "continuous", "interaction", "paired_by"},
    "formula": {"term", "reference", "paired_by"},
    "time": {"event", "strata"},
}


class Interaction(Settings):
    """A second column, between whose levels the effect of the first is compared."""

    column: str
    """The column of the sample sheet, such as the arm of a trial."""
    test: Names = []
    """The level, or pooled levels, in which a positive effect is larger. Default: each in turn."""
    reference: Names = []
    """The level, or pooled levels, to compare with. Default: a usual baseline, else the rest."""
    continuous: bool = False
    """The column holds numbers, and the change in the effect is per unit of it."""


class Comparison(Settings):
    """One question about the samples: a `column`, a `formula`, or survival by `time`."""

    column: str | None = None
    """The column of the sample sheet to test. Samples where it is blank are left out."""
    test: Names = []
    """The level, or pooled levels, that a positive effect is higher in. Default: each in turn."""
    reference: Names = []
    """The level, or pooled levels, to compare with. Default: a usual baseline such as `control`
    or `pre`, else all the rest. With a `formula`, the baseline of each of its columns."""
    continuous: bool = False
    """The column holds numbers, and the effect is per unit of it."""
    interaction: Interaction | None = None
    """Test whether the effect of `column` differs between the levels of another column."""
    formula: str | None = None
    """A model as in R, such as `~ arm * visit + age`. It is parsed, and never run as code."""
    term: str | None = None
    """The term of the formula to test, such as `arm:visit`."""
    time: str | None = None
    """For survival: the column with the time to the event or to the last follow-up."""
    event: str | None = None
    """For survival: the column that says 1 or yes for an event, and 0 or no for censoring."""
    strata: Names = []
    """For survival: columns whose levels each have a baseline hazard of their own."""
    paired_by: str | None = None
    """The column that pairs samples. Default: `donor`, if what is tested varies within most."""
    covariates: Names = []
    """Columns to adjust for. A column of numbers enters as a slope, any other by its levels."""
    categorical_covariates: Names = []
    """Columns to adjust for by their levels even though they hold numbers."""
    adjust_batch: bool = True
    """Adjust for batch, panel and technology where they can be estimated."""
    within: dict[str, Names] = {}
    """Use only samples with these levels, such as `{tissue: blood}`."""
    test_imputed: bool = False
    """Also test markers that a sample did not measure, on their imputed values."""
    min_cells: int = Field(default=5, ge=1)
    """Cells that a donor needs in a population to enter its state tests."""
    fdr: float = Field(default=0.05, gt=0, lt=1)
    """The false discovery rate at which figures and the report call a difference."""

    @model_validator(mode="after")
    def _keys_go_together(self) -> Self:
        kinds = [kind for kind in KEYS_OF_KIND if getattr(self, kind)]
        if len(kinds) != 1:
            raise ValueError("give one of 'column', 'formula' with 'term', or 'time' with 'event'")
        (kind,) = kinds
        for key in sorted(set().union(*KEYS_OF_KIND.values()) - KEYS_OF_KIND[kind]):
            if getattr(self, key):
                raise ValueError(f"'{key}' does not go with '{kind}'")
        for key in KEYS_OF_KIND[kind] & {"term", "event"}:
            if not getattr(self, key):
                raise ValueError(f"'{kind}' needs '{key}' too")
        for one in filter(None, [self, self.interaction]):
            if one.continuous and (one.test or one.reference):
                raise ValueError("a continuous comparison has no 'test' or 'reference' level")
        if not self.formula and self.columns[0] in self.columns[1:]:
            raise ValueError(
                f"'{self.columns[0]}' is tested, so it cannot also pair the samples, be a "
                "covariate or be the interaction"
            )
        return self

    @property
    def columns(self) -> list[str]:
        """The columns that its keys name, the tested one first."""
        second = self.interaction.column if self.interaction else None
        named = filter(None, [self.column, second, self.time, self.event, self.paired_by])
        return [*named, *self.strata, *self.covariates, *self.categorical_covariates]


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
