"""Whether cleaning took more from one compared group than from another."""

from pathlib import Path

import pandas as pd

from cytovi_workflow.config.differential import Comparison
from cytovi_workflow.ingest.cleaning.losses import compared_groups
from cytovi_workflow.report.section import Section
from cytovi_workflow.report.sections.input_losses import describe_unequal_losses
from cytovi_workflow.sheets.reading import as_text
from cytovi_workflow.sheets.samples import Sample


def run(qc: Path, samples: list[Sample], comparisons: dict[str, Comparison], section: Path) -> None:
    steps = pd.read_csv(qc / "cleaning.tsv", sep="\t", dtype={"sample": str}, na_filter=False)
    steps["sample"] = steps["sample"].map({as_text(one.name): one.name for one in samples})
    with Section(section, "Cleaning in the compared groups") as page:
        describe_unequal_losses(page, steps, compared_groups(samples, comparisons))
