"""Check the sheets, the files and the comparisons, and write the plan in words."""

from pathlib import Path

from cytovi_workflow.config.differential import Comparison
from cytovi_workflow.config.model import Model
from cytovi_workflow.ingest.planning.cohort import plan_cohort
from cytovi_workflow.ingest.planning.summary import summarise
from cytovi_workflow.ingest.request import IngestSettings
from cytovi_workflow.pipeline.preflight import check_cohort
from cytovi_workflow.sheets.samples import Sample


def run(
    samples: list[Sample],
    settings: IngestSettings,
    model: Model,
    comparisons: dict[str, Comparison],
    passed: Path,
) -> None:
    plan = plan_cohort(settings.requests(samples))
    check_cohort(samples, settings, model, comparisons, plan)
    passed.write_text(summarise(plan.samples) + "\n", "utf-8")
