"""Settings for scaling, the model, its training and what is computed from it."""

from typing import Literal, Self

from pydantic import Field, model_validator

from cytovi_workflow.config.base import Settings


class Subsample(Settings):
    """The cells that the model is fitted on. Results are computed for every event."""

    cells: int | None = Field(default=None, ge=100)
    """Cells in all, shared evenly between samples. Default: 200,000, or fewer above 150 markers."""


class Scaling(Settings):
    """How transformed values are brought to the model's range."""

    method: Literal["quantile", "minmax", "zscore", "rank"] = "quantile"
    """`quantile` maps the 0.1% and 99.9% quantiles to 0 and 1, without clipping."""
    by: Literal["technology", "panel", "batch"] = "technology"
    """The groups that are scaled apart. `batch` assumes that batches hold the same cell types."""


class Model(Settings):
    """The CytoVI model."""

    correction: Literal["curves", "decoder"] = "curves"
    """`curves` corrects values before they are encoded. `decoder` is the paper's way."""
    likelihood: Literal["normal", "beta"] = "normal"
    """Distribution of a scaled value."""
    prior: Literal["mixture", "isotropic", "labels"] = "mixture"
    """`labels` gives each label a mixture component of its own."""
    components: int | None = Field(default=None, ge=1)
    """Components of the mixture prior. Default: the latent size."""
    label_weight: float = Field(default=10.0, ge=0)
    """What a label adds to its component's logit."""
    latent: int | None = Field(default=None, ge=1)
    """Latent size. Default: half the encoded markers, held to 10..20."""
    hidden: int = Field(default=128, ge=1)
    """Units per hidden layer."""
    layers: int = Field(default=1, ge=1)
    """Hidden layers on each side."""
    dropout: float = Field(default=0.0, ge=0, lt=1)
    """Dropout rate in the encoder."""
    encode_batch: bool | None = None
    """Whether the encoder sees batch and covariates. Default: if the decoder removes any effect."""
    imputer: Literal["head", "decoder"] = "head"
    """`head`: a network on latent, backbone and batch. `decoder`: the paper's posterior draws."""
    encoder_markers: list[str] | None = None
    """Markers that the encoder sees. Default: those measured in every sample."""
    categorical_covariates: list[str] = []
    """Columns of the sample sheet whose effect is removed, like that of batch."""
    continuous_covariates: list[str] = []
    """Numeric columns of the sample sheet whose effect is removed."""

    @property
    def covariates(self) -> list[str]:
        return self.categorical_covariates + self.continuous_covariates

    @property
    def for_stains(self) -> Self:
        """Only the keys that bear on failed stains, so that others do not redraw the subsample."""
        return type(self)(correction=self.correction, encoder_markers=self.encoder_markers)

    @property
    def decodes_effects(self) -> bool:
        """Whether any effect is left for the decoder to remove."""
        return self.correction == "decoder" or bool(self.covariates)

    @property
    def encodes_batch(self) -> bool:
        return self.decodes_effects if self.encode_batch is None else self.encode_batch


class Training(Settings):
    """How the model is fitted."""

    device: Literal["auto", "cpu", "cuda"] = "auto"
    """`cuda` is an error where there is no GPU; `auto` logs what it chose."""
    steps: int | None = Field(default=None, ge=10)
    """Gradient steps. Default: from the numbers of cells and markers."""
    batch_size: int | None = Field(default=None, ge=16)
    """Cells per step, 128 at least. Default, and always with alignment: 512, on any device."""
    learning_rate: float = Field(default=0.02, gt=0)
    """The peak of the schedule."""
    kl_weight: float = Field(default=1.0, gt=0)
    """Weight of the KL term after its warm-up."""
    alignment: float = Field(default=1.0, ge=0)
    """How hard the latent mixes covariates, and batches under `correction: decoder`. 0 is off."""
    rigidity: float = Field(default=1.0, ge=0)
    """How firmly the latent keeps the distances between the cells of one batch. 0 is off."""
    noise_floor: float = Field(default=0.02, ge=0)
    """The smallest deviation worth learning, on the model's scale (Normal likelihood)."""
    adversary: Literal["panel", "batch", "technology", "none"] = "none"
    """What the paper's adversarial classifier mixes. It is idle where there is only one."""
    adversary_weight: float = Field(default=1.0, ge=0)
    """Its weight, constant over training. The paper uses 1 or 4 across technologies."""


class Recipe(Settings):
    """Everything that decides a fit."""

    scaling: Scaling = Scaling()
    model: Model = Model()
    training: Training = Training()
    seed: int = 0

    @model_validator(mode="after")
    def _beta_needs_unit_interval(self) -> Self:
        if self.model.likelihood == "beta" and self.scaling.method == "zscore":
            raise ValueError(
                "the Beta likelihood needs values between 0 and 1, and z-scores are not: "
                "choose another scaling.method, or model.likelihood: normal"
            )
        return self


class Outputs(Settings):
    """Optional layers of the per-sample and cohort files."""

    denoised: bool = False
    """Add the decoder's mean, the paper's corrected expression."""
    imputed_draw: bool = False
    """Add one draw per imputed value, which has the spread that plots and gates need."""
    predictive_draws: int = Field(default=0, ge=0, le=100)
    """Posterior predictive draws, one layer each."""
