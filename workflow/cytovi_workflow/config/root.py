"""The whole config, and its presets."""

from collections.abc import Mapping as AnyMapping
from typing import Any, Literal

from pydantic import Field, ValidationError

from cytovi_workflow.config.analyses import Clinical, Rna, Simulation, Trajectory
from cytovi_workflow.config.base import Settings
from cytovi_workflow.config.benchmark import Benchmark
from cytovi_workflow.config.cleaning import Cleaning
from cytovi_workflow.config.differential import Abundance, Comparison, Expression
from cytovi_workflow.config.ingest import Compensation, Export, Transform
from cytovi_workflow.config.mapping import Mapping
from cytovi_workflow.config.model import Model, Outputs, Recipe, Scaling, Subsample, Training
from cytovi_workflow.config.populations import Annotation, Clustering, Naming, Population
from cytovi_workflow.config.report import Report
from cytovi_workflow.core.errors import WorkflowError

PRESETS: dict[str, dict[str, dict[str, Any]]] = {
    "paper": {
        "scaling": {"method": "minmax", "by": "batch"},
        "model": {
            "correction": "decoder",
            "dropout": 0.1,
            "encode_batch": False,
            "imputer": "decoder",
        },
        "clustering": {"space": "latent"},
        "mapping": {"method": "forward", "vote": "majority", "unknown_above": None},
        "training": {
            "alignment": 0,
            "rigidity": 0,
            "noise_floor": 0,
            "adversary": "panel",
        },
    }
}


class Config(Settings):
    """An analysis. Relative paths start at the working directory."""

    samples: str
    """The sample sheet: TSV, CSV or xlsx."""
    markers: str | None = None
    """A sheet of marker names, roles and cofactors."""
    controls: str | None = None
    """A sheet of single-stained and unstained controls, to unmix or compensate with."""
    barcodes: str | None = None
    """A CyTOF barcode key, by which pooled files are split into the sheet's samples."""
    seed: int = Field(default=0, ge=0, lt=2**31)
    """Seeds every random step."""
    preset: Literal["paper"] | None = None
    """`paper`: the published model and scaling instead of our defaults. Keys you set still win."""
    reference: str | None = None
    """Another analysis's `results/reference`, to map onto instead of training."""
    pathvars: dict[str, str] = {}
    """Snakemake's path variables: `results` and `logs` move those folders."""

    transform: Transform = Transform()
    compensation: Compensation = Compensation()
    cleaning: Cleaning = Cleaning()
    population: Population | None = None
    subsample: Subsample = Subsample()
    scaling: Scaling = Scaling()
    model: Model = Model()
    training: Training = Training()
    mapping: Mapping = Mapping()
    outputs: Outputs = Outputs()
    clustering: Clustering = Clustering()
    annotation: Annotation = Annotation()
    comparisons: dict[str, Comparison] = {}
    abundance: Abundance = Abundance()
    expression: dict[str, Expression] = {}
    benchmark: Benchmark = Benchmark()
    clinical: Clinical | None = None
    rna: Rna | None = None
    trajectory: Trajectory | None = None
    export: Export | None = None
    report: Report = Report()
    simulate: Simulation | None = None

    def naming(self, marker_classes: dict[str, str]) -> Naming:
        return Naming.model_validate(
            {
                "definitions": self.annotation.markers,
                "thresholds": self.annotation.thresholds,
                "classes": marker_classes,
                "encoder_markers": self.model.encoder_markers,
            }
        )

    @property
    def recipe(self) -> Recipe:
        return Recipe(
            scaling=self.scaling, model=self.model, training=self.training, seed=self.seed
        )


def load_config(given: AnyMapping[str, Any]) -> Config:
    """Check a config as Snakemake read it, and list every problem in one message."""
    # A section whose keys are all commented out reads as None.
    filled = {key: value for key, value in given.items() if value is not None}
    for section, keys in PRESETS.get(str(filled.get("preset")), {}).items():
        if isinstance(own := filled.get(section, {}), dict):
            filled[section] = keys | own
    try:
        config = Config.model_validate(filled)
        config.recipe  # noqa: B018  (checks the keys that span sections)
    except ValidationError as error:
        lines = [
            f"- {'.'.join(map(str, problem['loc'])) or 'config'}: "
            f"{problem['msg'].removeprefix('Value error, ')}"
            for problem in error.errors()
        ]
        raise WorkflowError("\n".join(["The config has problems:", *lines])) from None
    return config
