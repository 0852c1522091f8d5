"""Plan a cohort whose files a rule makes, and which so cannot be planned before the run."""

import logging
from pathlib import Path

from pydantic_core import to_json

from cytovi_workflow.ingest.planning.cohort import plan_cohort
from cytovi_workflow.ingest.planning.summary import summarise
from cytovi_workflow.ingest.problems import refuse
from cytovi_workflow.ingest.request import Request

log = logging.getLogger(__name__)


def run(requests: dict[str, Request], plan: Path) -> None:
    made = plan_cohort(requests)
    refuse(made.problems)
    log.info("%s", summarise(made.samples))
    plan.write_bytes(to_json(made.packed()))
