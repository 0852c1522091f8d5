"""Check the sheets, the files and the comparisons before any work is queued."""

from pathlib import Path

from cytovi_workflow.analyses.differential.design import design_problems
from cytovi_workflow.config.differential import Comparison
from cytovi_workflow.config.model import Model
from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.ingest.request import Inputs
from cytovi_workflow.pipeline.preflight import input_problems, scope_problems, sheet_problems
from cytovi_workflow.sheets.samples import Sample


def refusal(
    samples: list[Sample],
    inputs: Inputs,
    model: Model,
    comparisons: dict[str, Comparison],
    has_files: bool = True,
) -> str:
    """Every problem in one message, or nothing. Simulated files do not exist before the run."""
    if has_files:
        problems = input_problems(samples, inputs, model)
    else:
        problems = [*sheet_problems(samples, model), *scope_problems(samples, inputs)]
    problems += design_problems(samples, comparisons, model.covariates)
    heading = f"Preflight found {len(problems)} problem{'s' * (len(problems) > 1)}:"
    return "\n- ".join([heading, *problems]) if problems else ""


def run(
    samples: list[Sample],
    inputs: Inputs,
    model: Model,
    comparisons: dict[str, Comparison],
    passed: Path,
) -> None:
    if message := refusal(samples, inputs, model, comparisons):
        raise WorkflowError(message)
    passed.write_text(f"Preflight found no problem in {len(samples)} samples.\n")
