"""All model-based contrasts between groups of cells, in one job, since torch is slow to import."""

from pathlib import Path

import numpy as np
import pandas as pd

from cytovi_workflow.analyses.differential.design import Sheet
from cytovi_workflow.analyses.differential.expression import (
    Decoder,
    differential_expression,
    to_unit_range,
)
from cytovi_workflow.config.differential import Expression
from cytovi_workflow.core import keys
from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.core.ordering import natural_order
from cytovi_workflow.formats.h5ad_parts import read_parts
from cytovi_workflow.model.cohort_model import CohortModel
from cytovi_workflow.populations.annotation import read_cell_types
from cytovi_workflow.report.plots import heatmap
from cytovi_workflow.report.section import Section
from cytovi_workflow.sheets.tables import write_table

SHOWN_MARKERS = 50


def _show(report: Section, number: int, name: str, table: pd.DataFrame) -> None:
    imputed = table.groupby("marker")[["imputed_test", "imputed_reference"]].max().max(axis=1) > 0
    changes = table.pivot_table("lfc_median", "contrast", "marker")
    largest = changes.abs().max().nlargest(SHOWN_MARKERS).index
    changes = changes.loc[natural_order(changes.index), largest]
    changes = changes.rename(columns=lambda marker: f"{marker}*" if imputed[marker] else marker)
    reach = np.clip(np.ceil(2 * changes.abs().max(axis=None)) / 2, 0.5, 3)
    changes.index = changes.index.str.replace(r" vs \d+ others$", " vs rest", regex=True)
    report.figure(
        f"expression_{number}",
        heatmap(changes, "median log2 fold change", limits=(-reach, reach)),
        table,
        f"{name}: red is higher in the group named first. * Imputed in some of the cells.",
    )


def run(
    contrasts: dict[str, Expression],
    sheet: Sheet,
    seed: int,
    cells: Path,
    model: Path,
    tables: list[Path],
    section: Path,
    cell_types: Path | None = None,
) -> None:
    parts = "obs", "var", "X", f"obsm/{keys.LATENT}", f"obsm/{keys.LATENT_SD}"
    obs, var, raw, mean, sd = read_parts(cells, *parts)
    samples = pd.DataFrame(sheet).set_index(keys.SAMPLE)
    obs = obs.join(samples[samples.columns.difference(obs.columns)], keys.SAMPLE)
    if cell_types:
        obs[keys.CELL_TYPE] = obs[keys.CLUSTER].map(read_cell_types(cell_types))
    fitted = CohortModel.load(model)
    markers = fitted.layout.markers
    decode: Decoder = fitted.decode_common
    if fitted.inputs.recipe.scaling.method == "zscore":
        scaled, was_measured = read_parts(cells, f"layers/{keys.SCALED}")[0], ~np.isnan(raw)
        scaled = pd.DataFrame(np.where(was_measured, scaled, np.nan), columns=var.index)
        decode = to_unit_range(decode, scaled.reindex(columns=markers).to_numpy())
    measured = pd.DataFrame(~np.isnan(raw), columns=var.index).reindex(
        columns=markers, fill_value=False
    )
    with Section(section, "Model-based differential expression") as report:
        for number, (name, path) in enumerate(zip(contrasts, tables, strict=True), 1):
            try:
                table = differential_expression(
                    obs, (mean, sd), measured, decode, contrasts[name], seed
                )
            except WorkflowError as error:
                raise WorkflowError(f"Expression '{name}': {error}") from None
            write_table(table, path)
            _show(report, number, name, table)
        report.note(
            "These probabilities describe cells, not donors. For a claim about a condition, use a "
            "comparison's state tests."
        )
        report.method(
            "Model-based differential expression was the share of pairs of cells, drawn from their "
            "posteriors and decoded without batch, whose absolute log2 fold change reached "
            f"{' or '.join(sorted({f'{one.delta:g}' for one in contrasts.values()}))}."
        )
