"""The posterior predictive check of the analysis's own model."""

from pathlib import Path

import numpy as np

from cytovi_workflow.benchmark.figures import titled, variation
from cytovi_workflow.benchmark.inputs import read_cells
from cytovi_workflow.benchmark.predictive import DRAWS, agreement, variations
from cytovi_workflow.config.model import Outputs
from cytovi_workflow.core import keys
from cytovi_workflow.reference.adapting import with_reference_markers
from cytovi_workflow.reference.mapped import MappedModel, load_model
from cytovi_workflow.report.section import Section
from cytovi_workflow.sheets.tables import write_table


def run(subsample: Path, model: Path, table: Path, section: Path, total: int, seed: int) -> None:
    cells, fitted = read_cells(subsample, total, seed), load_model(model)
    if isinstance(fitted, MappedModel):
        cells = with_reference_markers(cells, fitted.atlas.description)
    latent, layers = fitted.express(cells.X, cells.obs, Outputs(predictive_draws=DRAWS), seed)
    # A reference may have markers that no new sample has, and lack some that they have.
    modelled = np.isfinite(cells.X).any(axis=0)
    modelled[len(getattr(fitted, "common", fitted).layout.markers) :] = False
    draws = [layers[f"{keys.PREDICTIVE}_{index}"][:, modelled] for index in range(DRAWS)]
    points = variations(cells[:, modelled].copy(), draws, latent.shape[1], seed)
    write_table(results := agreement(points), table)

    with Section(section, "Posterior predictive check") as report:
        caption = f"Coefficients of variation (CV): the data against the mean of {DRAWS} draws."
        report.figure("variation", variation(points), points, caption)
        report.table("agreement", titled(results), "Agreement of predicted and measured CV.")
        report.method(
            f"The fit was checked by the coefficients of variation of {DRAWS} posterior predictive "
            "draws, per cell and per marker, with factor analysis as a baseline."
        )
