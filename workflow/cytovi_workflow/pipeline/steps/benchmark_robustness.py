"""One robustness study."""

from pathlib import Path

import pandas as pd

from cytovi_workflow.benchmark.inputs import read_cells
from cytovi_workflow.benchmark.scores import share_compiled_code
from cytovi_workflow.benchmark.studies import ablation, marker_dropout, model_size, noise, removal
from cytovi_workflow.config.benchmark import Benchmark, Study
from cytovi_workflow.config.model import Recipe
from cytovi_workflow.report.section import Section
from cytovi_workflow.sheets.tables import write_table

STUDIES = {
    "model_size": model_size,
    "marker_dropout": marker_dropout,
    "noise": noise,
    "ablation": ablation,
    "removal": removal,
}


def run(
    subsample: Path, table: Path, section: Path, study: Study, settings: Benchmark, recipe: Recipe
) -> None:
    share_compiled_code()
    chosen, cells = STUDIES[study], read_cells(subsample, settings.cells, recipe.seed)
    results = pd.DataFrame(
        {"seed": seed} | row
        for seed in range(recipe.seed, recipe.seed + settings.seeds)
        for row in chosen.measure(cells, recipe.model_copy(update={"seed": seed}), settings)
    )
    write_table(results, table)
    with Section(section, chosen.TITLE) as report:
        report.figure(study, chosen.draw(results), results, chosen.CAPTION)
        report.method(chosen.CAPTION)
