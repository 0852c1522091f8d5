"""Gather the methods' runtimes."""

import json
from pathlib import Path

import pandas as pd

from cytovi_workflow.benchmark.figures import runtime
from cytovi_workflow.benchmark.integration_report import note_failures
from cytovi_workflow.report.section import Section
from cytovi_workflow.sheets.tables import write_table


def run(measured: list[Path], table: Path, section: Path) -> None:
    results = pd.DataFrame([row for path in measured for row in json.loads(path.read_text())])
    write_table(results, table)
    with Section(section, "Runtime") as report:
        note_failures(report, results)
        if (results["status"] == "ok").any():
            caption = "Wall time, without imports, and the peak memory of each method's process."
            report.figure("runtime", runtime(results), results, caption)
