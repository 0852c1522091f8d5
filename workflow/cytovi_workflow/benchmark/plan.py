"""Which benchmark jobs a config asks for. The rules load this, so it imports nothing heavy."""

from collections.abc import Sequence
from typing import NamedTuple

from pydantic import BaseModel

from cytovi_workflow.cohort.model_sample import model_samples
from cytovi_workflow.config.benchmark import Benchmark, Imputation, IntegrationMethod
from cytovi_workflow.config.model import Recipe, Scaling
from cytovi_workflow.core import keys
from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.sheets.samples import Sample

OURS = "cytovi"
OWN_SCALING = "default"
TRAINED = (OURS, "stock_cytovi")


class Run(BaseModel, frozen=True):
    """One row of the integration table."""

    method: IntegrationMethod
    scaling: Scaling | None = None
    seed: int

    @property
    def scaling_name(self) -> str:
        return f"{self.scaling.method}_by_{self.scaling.by}" if self.scaling else OWN_SCALING

    @property
    def key(self) -> str:
        return f"{self.method}-{self.scaling_name}-{self.seed}"


class IntegrationPlan(NamedTuple):
    finished: list[Run]
    """Those that the analysis's own model answers."""
    jobs: dict[str, list[Run]]
    """The quick peers share a job, and each training has one."""
    mario: dict[str, Run]


def with_cytonorm(settings: Benchmark, samples: Sequence[Sample]) -> Benchmark:
    """Anchors are what CytoNorm is made for, so with them it joins the default methods."""
    chosen = settings.integration
    anchored = any(keys.ANCHOR in sample.covariates for sample in model_samples(samples, []))
    if "methods" in chosen.model_fields_set or not anchored:
        return settings
    chosen = chosen.model_copy(update={"methods": [*chosen.methods, "cytonorm"]})
    return settings.model_copy(update={"integration": chosen})


def integration_plan(
    settings: Benchmark, recipe: Recipe, samples: Sequence[Sample], *, mapped: bool
) -> IntegrationPlan:
    plan, chosen = IntegrationPlan([], {}, {}), settings.integration
    if len({sample.batch for sample in samples}) < 2:
        return plan
    runs = [
        Run(method=method, scaling=scaling, seed=recipe.seed + repeat)
        for method in chosen.methods
        for scaling in [None, *chosen.scalings]
        for repeat in range(settings.seeds)
    ]
    for run in runs:
        is_own = run.seed == recipe.seed and run.scaling in (None, recipe.scaling)
        if run.method == OURS and mapped:
            # A refit would be another method than the mapping that the analysis used.
            if is_own and not run.scaling:
                plan.finished.append(run)
        elif run.method == OURS and is_own and recipe.model.prior != "labels":
            plan.finished.append(run)
        elif run.method == "mario":
            plan.mario[run.key] = run
        else:
            plan.jobs.setdefault(run.key if run.method in TRAINED else "peers", []).append(run)
    return plan


def further_benchmarks(settings: Benchmark, *, mapped: bool) -> list[str]:
    """The tables to make besides that of integration."""
    # Whether panels differ is known only from the files, so by default the step decides.
    imputation = settings.imputation.enabled
    if imputation is None:
        imputation = bool(settings.imputation.hide) or not mapped
    wanted = {
        "imputation": imputation,
        "runtime": settings.runtime.enabled,
        "predictive_check": settings.predictive_check,
    }
    studies = [f"robustness_{study}" for study in settings.robustness.studies]
    return [name for name, is_on in wanted.items() if is_on] + studies


def imputation_refits(settings: Imputation, panels_differ: bool) -> bool:
    return OURS in settings.methods and bool(settings.enabled or settings.hide or panels_differ)


def timed_methods(settings: Benchmark) -> list[str]:
    return [name for name in settings.integration.methods if name not in ("uncorrected", "mario")]


def study_settings(settings: Benchmark, study: str) -> Benchmark:
    """Only what a study reads, so that switching on another benchmark does not run it again."""
    return Benchmark(
        cells=settings.cells,
        seeds=settings.seeds,
        integration=settings.integration,
        robustness=settings.robustness.model_copy(update={"studies": [study]}),
    )


def without_labels(recipe: Recipe) -> Recipe:
    """The recipe of a refit, which never sees the labels that it may be scored on."""
    if recipe.model.prior != "labels":
        return recipe
    return recipe.model_copy(update={"model": recipe.model.model_copy(update={"prior": "mixture"})})


def covariate_of_samples(column: str | None, samples: Sequence[Sample]) -> dict[str, str]:
    if column and any(column not in sample.columns for sample in samples):
        raise WorkflowError(
            f"benchmark.integration.cycombine_covariate: the sample sheet has no column '{column}'."
        )
    return {sample.name: sample.columns[column] for sample in samples} if column else {}


def refuse_impossible(settings: Benchmark, samples: Sequence[Sample]) -> None:
    """Say before any job runs that a benchmark that was asked for cannot be done."""
    if settings.runtime.enabled and len({sample.batch for sample in samples}) < 2:
        raise WorkflowError("benchmark.runtime needs two batches or more.")
    if settings.runtime.enabled and not timed_methods(settings):
        raise WorkflowError("benchmark.runtime needs a method in benchmark.integration.methods.")
    labelled = {sample.batch for sample in samples if sample.labels}
    if "removal" in settings.robustness.studies:
        if len(labelled) < 2:
            raise WorkflowError("The robustness study 'removal' needs labels in two batches.")
        if settings.robustness.removed_from not in {None, *labelled}:
            raise WorkflowError(
                "benchmark.robustness.removed_from must be a batch with labels: "
                f"{', '.join(sorted(labelled))}."
            )
