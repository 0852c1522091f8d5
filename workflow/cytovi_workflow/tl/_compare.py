from collections.abc import Sequence
from typing import Any

from anndata import AnnData

from cytovi_workflow.analyses.differential import results
from cytovi_workflow.analyses.differential.results import Result
from cytovi_workflow.pp._cohort import config_of
from cytovi_workflow.pp._summaries import summarised


def compare(
    adata: AnnData,
    column: str | None = None,
    *,
    test: str | Sequence[str] = (),
    reference: str | Sequence[str] = (),
    populations: str | Sequence[str] | None = None,
    sample_key: str | None = None,
    batch_key: str | None = None,
    layer: str | None = None,
    **settings: Any,
) -> Result:
    """Test the abundance of each population, and each marker in it, with donors as replicates.

    Parameters
    ----------
    adata
        Cells with transformed, measured values. `obs` says which sample each is from, and holds
        the columns of a sample sheet, such as `donor` and the one to test.
    column
        The column of `obs` to test. Leave it out for a `formula`, or for survival.
    test, reference
        The levels to compare. A positive effect is higher in `test`.
    populations
        The column or columns of `obs` that name populations. Default: those of `lineage`,
        `cell_type`, `cluster` and `label` that are there.
    sample_key, batch_key, layer
        Where the samples, batches and values are. Default: as :func:`integrate` was told, else
        `sample`, `batch` and `X`.
    **settings
        The config's other keys of a comparison, such as `covariates`, `interaction`, `formula`
        with `term`, or `time` with `event`.

    Returns
    -------
    Result
        Its `abundance` and `state` are DataFrames with the rows of every `level`. Printing it says
        what was compared.
    """
    given = {"column": column, "test": test, "reference": reference, **settings}
    (chosen,) = config_of(comparisons={"": given}).comparisons.values()
    where = {"sample_key": sample_key, "batch_key": batch_key, "layer": layer}
    sheet, summaries = summarised(adata, populations, chosen.test_imputed, **where)
    return results.compare(sheet, chosen, summaries)
