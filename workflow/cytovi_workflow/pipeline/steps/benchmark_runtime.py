"""Time one integration method on more and more cells."""

import json
from pathlib import Path

from anndata import read_h5ad

from cytovi_workflow.benchmark.plan import Run
from cytovi_workflow.benchmark.runtime import curve
from cytovi_workflow.config.benchmark import Integration, IntegrationMethod, Runtime
from cytovi_workflow.config.model import Recipe


def run(
    subsample: Path,
    rows: Path,
    method: IntegrationMethod,
    sizes: Runtime,
    settings: Integration,
    recipe: Recipe,
    threads: int,
) -> None:
    one = Run(method=method, seed=recipe.seed)
    measured = curve(one, read_h5ad(subsample), sizes, settings, recipe, threads)
    rows.write_text(json.dumps(list(measured)))
