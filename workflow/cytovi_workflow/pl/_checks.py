"""Figures of the checks that only the workflow runs, drawn again from their tables."""

from importlib import import_module
from pathlib import Path
from typing import Any

import pandas as pd

from cytovi_workflow.benchmark import figures, imputation_report, integration_report
from cytovi_workflow.core.errors import WorkflowError, some
from cytovi_workflow.formats.h5ad_parts import read_parts
from cytovi_workflow.io._results import COHORT, results_folder
from cytovi_workflow.pl._drawing import Sketch, shown, sketch
from cytovi_workflow.report.plots import heatmap

NAMES = dict.fromkeys(["cluster", "rna_cluster", "marker", "scaling"], str)
STUDY = "robustness_"


def _table(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, sep="\t", dtype=NAMES)


def _draw(section: Sketch, results: Path, name: str, table: pd.DataFrame) -> Any:
    if name == "integration":
        markers = _table(results / "benchmark/integration_markers.tsv")
        integration_report.describe(section, table, markers, *read_parts(results / COHORT, "obs"))
    elif name == "imputation":
        bins = next(map(_table, results.glob("figures/benchmark_imputation/uncertainty.tsv")), None)
        imputation_report.describe(section, table, bins, "samples", [])
    elif name == "runtime":
        return shown(figures.runtime(table))
    elif name == "predictive_check":
        return shown(figures.variation(_table(next(results.glob("figures/*/variation.tsv")))))
    else:
        return shown(import_module(f"cytovi_workflow.benchmark.studies.{name}").draw(table))
    return section.axes()


def benchmark(folder: str | Path, name: str = "integration") -> Any:
    """The figures of one benchmark of a finished analysis.

    Parameters
    ----------
    folder
        The analysis's folder, or its `results/`.
    name
        `integration`, `imputation`, `runtime`, `predictive_check`, or a robustness study such as
        `noise`.
    """
    results = results_folder(folder)
    tables = {path.stem.removeprefix(STUDY): path for path in results.glob("benchmark/*.tsv")}
    tables.pop("integration_markers", None)
    if name not in tables:
        raise WorkflowError(f"This analysis ran no '{name}', only {some(tables, 12) or 'none'}.")
    with sketch() as section:
        return _draw(section, results, name, _table(tables[name]))


def rna_check(folder: str | Path) -> Any:
    """Imputed against measured RNA per cluster, from a finished analysis with `rna.check`."""
    if not (path := results_folder(folder) / "rna/check.tsv").is_file():
        raise WorkflowError(f"There is no {path}. Run the analysis with `rna: {{check: true}}`.")
    grid = _table(path).pivot_table("pearson", "cluster", "rna_cluster", sort=False)
    with sketch():
        return shown(heatmap(grid, "Pearson r", limits=(-1, 1)))
