from collections.abc import Sequence
from typing import Any

from anndata import AnnData

from cytovi_workflow.analyses.trajectory.lineage import Lineage, trace_lineage
from cytovi_workflow.core import keys
from cytovi_workflow.pp import _cohort


def trajectory(
    adata: AnnData,
    column: str = keys.CELL_TYPE,
    *,
    start: str | Sequence[str],
    ends: str | Sequence[str],
    seed: int = 0,
    **settings: Any,
) -> Lineage:
    """Order cells from a start population to its ends, and find the markers that follow each fate.

    It needs the `trajectory` extra.

    Parameters
    ----------
    adata
        Cells that :func:`integrate` has corrected.
    column
        The column of `obs` that names the populations.
    start
        The population where the lineage begins, or several to pool.
    ends
        The populations where it ends, one per fate.
    seed
        Seeds every random step.
    **settings
        The config's other keys under `trajectory`, such as `exclude`.

    Returns
    -------
    Lineage
        With the DataFrames `drivers` and `trends`. `adata.obs` gains `pseudotime`, a column
        `fate_{end}` per end, and the diffusion components.
    """
    chosen = _cohort.config_of(trajectory={"start": start, "ends": ends, **settings}).trajectory
    assert chosen
    _cohort.require(adata, keys.CORRECTED, made_by="cw.tl.integrate")
    groups = _cohort.as_text(_cohort.column(adata, column, "column"))
    chosen = chosen.model_copy(update={"column": column})
    lineage = trace_lineage(_cohort.as_cohort(adata), groups, chosen, seed)
    adata.obs = adata.obs.assign(**{name: own.to_numpy() for name, own in lineage.cells.items()})
    return lineage
