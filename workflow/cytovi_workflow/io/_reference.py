import json
from pathlib import Path
from typing import TYPE_CHECKING

from anndata import AnnData

from cytovi_workflow.core import keys
from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.pp._cohort import CATALOGUE, REMEMBERED, as_cohort, require, subsample_of

if TYPE_CHECKING:
    from cytovi_workflow.tl import Model


def write_reference(folder: str | Path, adata: AnnData, model: "Model", *, seed: int = 0) -> None:
    """Store an analysis as a reference, onto which later samples can be mapped.

    Parameters
    ----------
    folder
        Where to write it. It must be new or empty.
    adata
        Cells that have been through :func:`~cytovi_workflow.tl.populations`.
    model
        As :func:`~cytovi_workflow.tl.integrate` returned it.
    seed
        Picks the cells that the reference keeps.
    """
    from cytovi_workflow.reference import building

    require(adata, keys.LATENT, made_by="cw.tl.integrate")
    require(adata, CATALOGUE, keys.LANDMARK, made_by="cw.tl.populations")
    if any((folder := Path(folder).expanduser()).glob("*")):
        raise WorkflowError(f"{folder} is not empty, and other analyses may rest on what it holds.")
    cells = as_cohort(adata, markers=model.markers)
    drawn = subsample_of(cells, cells.uns[REMEMBERED].get("cells"), seed)[1]
    drawn = drawn[:, model.markers].copy()
    unknown: dict[str, object] = {panel: {} for panel in drawn.obs[keys.PANEL].unique()}
    drawn.uns["transforms"] = json.dumps(unknown | json.loads(drawn.uns.get("transforms", "{}")))
    catalogue = adata.uns[CATALOGUE].astype(object)
    building.write_reference(folder, drawn, model._fitted, catalogue, seed)
