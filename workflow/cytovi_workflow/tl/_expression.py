from collections.abc import Sequence
from typing import Any

import pandas as pd
from anndata import AnnData

from cytovi_workflow.analyses.differential.expression import decoder_of, differential_expression
from cytovi_workflow.core import keys
from cytovi_workflow.pp._cohort import as_cohort, config_of, require
from cytovi_workflow.tl._integrate import Model


def expression(
    adata: AnnData,
    model: Model,
    column: str = keys.CLUSTER,
    *,
    test: str | Sequence[str] = (),
    reference: str | Sequence[str] = (),
    seed: int = 0,
    **settings: Any,
) -> pd.DataFrame:
    """Find the markers that set groups of cells apart, by the paper's model-based method.

    It describes cells, not donors. For a claim about a condition, use :func:`compare`.

    Parameters
    ----------
    adata
        Cells that `model` has been applied to.
    model
        As :func:`integrate` returned it.
    column
        The column of `obs` that names the groups.
    test, reference
        The levels to compare. Default: each level against all the rest.
    seed
        Seeds the draw of pairs of cells.
    **settings
        The config's other keys under `expression`, such as `within`.

    Returns
    -------
    DataFrame
        A row per contrast and marker, with scvi-tools' columns.
    """
    given = {"column": column, "test": test, "reference": reference, **settings}
    (chosen,) = config_of(expression={"": given}).expression.values()
    require(adata, keys.CORRECTED, keys.LATENT, keys.LATENT_SD, made_by="cw.tl.integrate")
    cells = as_cohort(adata, markers=model.markers)
    return differential_expression(
        cells.obs,
        (cells.obsm[keys.LATENT], cells.obsm[keys.LATENT_SD]),
        cells.to_df()[model.markers].notna(),
        decoder_of(model._fitted, cells.to_df(keys.CORRECTED)[model.markers].to_numpy()),
        chosen,
        seed,
    )
