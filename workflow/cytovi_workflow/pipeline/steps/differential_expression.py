"""All model-based contrasts between groups of cells, in one job, since torch is slow to import."""

from pathlib import Path

import numpy as np
import pandas as pd

from cytovi_workflow.analyses.differential.expression import (
    decoder_of,
    differential_expression,
)
from cytovi_workflow.config.differential import Expression
from cytovi_workflow.core import keys
from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.formats.h5ad_parts import read_parts
from cytovi_workflow.model.cohort_model import CohortModel
from cytovi_workflow.populations.catalogue import names_of, read_catalogue
from cytovi_workflow.populations.reading import with_checked_clusters
from cytovi_workflow.report.section import Section
from cytovi_workflow.report.sections.expression import fold_changes
from cytovi_workflow.sheets.levels import Sheet
from cytovi_workflow.sheets.tables import write_table


def run(
    contrasts: dict[str, Expression],
    sheet: Sheet,
    seed: int,
    cells: Path,
    model: Path,
    tables: list[Path],
    section: Path,
    cell_types: Path,
) -> None:
    parts = "obs", "var", "X", f"obsm/{keys.LATENT}", f"obsm/{keys.LATENT_SD}"
    obs, var, raw, mean, sd = read_parts(cells, *parts)
    samples = pd.DataFrame(sheet).set_index(keys.SAMPLE)
    obs = obs.join(samples[samples.columns.difference(obs.columns)], keys.SAMPLE)
    catalogue = read_catalogue(cell_types)
    obs = obs.assign(**names_of(obs[keys.CLUSTER], catalogue))
    fitted = CohortModel.load(model)
    # Mapped samples may have further markers, after the model's.
    known = len(fitted.layout.markers)
    measured = pd.DataFrame(~np.isnan(raw), columns=var.index).iloc[:, :known]
    decode = decoder_of(fitted, read_parts(cells, f"layers/{keys.CORRECTED}")[0][:, :known])
    with Section(section, "Model-based differential expression") as report:
        for number, (name, path) in enumerate(zip(contrasts, tables, strict=True), 1):
            try:
                asked = with_checked_clusters(
                    contrasts[name],
                    f"expression.{name}",
                    ["test", "reference"],
                    catalogue,
                    cells.parent,
                )
                table = differential_expression(obs, (mean, sd), measured, decode, asked, seed)
            except WorkflowError as error:
                raise WorkflowError(f"Expression '{name}': {error}") from None
            write_table(table, path)
            caption = "red is higher in the group named first. * Imputed in some of the cells."
            report.figure(f"expression_{number}", fold_changes(table), table, f"{name}: {caption}")
        report.note(
            "These probabilities describe cells, not donors. For a claim about a condition, use a "
            "comparison's state tests."
        )
        report.method(
            "Model-based differential expression was the share of pairs of cells, drawn from their "
            "posteriors and decoded without batch, whose absolute log2 fold change reached "
            f"{' or '.join(sorted({f'{one.delta:g}' for one in contrasts.values()}))}."
        )
