"""Check the sheets, the files and the comparisons before any work is queued."""

import logging
from pathlib import Path

from cytovi_workflow.config.differential import Comparison
from cytovi_workflow.config.model import Model
from cytovi_workflow.differential.design import design_problems
from cytovi_workflow.errors import WorkflowError
from cytovi_workflow.ingest.preflight import input_problems
from cytovi_workflow.ingest.request import Inputs
from cytovi_workflow.samples import Sample

log = logging.getLogger(__name__)


def run(
    samples: list[Sample],
    inputs: Inputs,
    model: Model,
    comparisons: dict[str, Comparison],
    passed: Path,
) -> None:
    problems = input_problems(samples, inputs, model)
    problems += design_problems(samples, comparisons, model.covariates)
    if problems:
        count = f"{len(problems)} problem{'s' * (len(problems) > 1)}"
        raise WorkflowError("\n- ".join([f"Preflight found {count}:", *problems]))
    verdict = f"Preflight found no problem in {len(samples)} samples."
    log.info(verdict)
    passed.write_text(verdict + "\n")
