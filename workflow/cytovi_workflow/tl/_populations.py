import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from cytovi_workflow.config.populations import Naming
from cytovi_workflow.config.root import Config
from cytovi_workflow.core import keys
from cytovi_workflow.core.errors import WorkflowError, some
from cytovi_workflow.core.markers import marker_key
from cytovi_workflow.populations.annotation import renamed
from cytovi_workflow.populations.catalogue import NAMES, names_of
from cytovi_workflow.populations.extending import Extender
from cytovi_workflow.populations.finding import find_populations
from cytovi_workflow.populations.label_transfer import labeller_for
from cytovi_workflow.populations.landmarks import lay_out
from cytovi_workflow.pp import _cohort
from cytovi_workflow.pp._cohort import CATALOGUE, GATES, REMEMBERED
from cytovi_workflow.sheets.levels import find_name

FOUND = [
    *NAMES,
    keys.CLUSTER,
    keys.TYPE_CONFIDENCE,
    keys.PREDICTED_LABEL,
    keys.LABEL_CONFIDENCE,
    keys.NOVELTY,
    keys.LANDMARK,
]


def checked(annotation: Mapping[str, Any] | None, **sections: Any) -> Config:
    given = {key: str(x) if isinstance(x, Path) else x for key, x in (annotation or {}).items()}
    if given.get("names"):
        raise WorkflowError("To name clusters in Python, call cw.tl.annotate afterwards.")
    return _cohort.config_of(annotation=given, **sections)


def naming_of(cells: AnnData, config: Config, classes: Mapping[str, str] | None = None) -> Naming:
    stated = cells.var.get(keys.MARKER_CLASS, pd.Series()).dropna().astype(str)
    known = set(map(marker_key, cells.var_names))
    if lacking := [name for name in classes or {} if marker_key(name) not in known]:
        raise WorkflowError(f"marker_classes names {some(lacking)}, which is not a marker.")
    given = {name: kind.lower() for name, kind in [*stated.items(), *(classes or {}).items()]}
    given = {name: kind for name, kind in given.items() if kind not in ("", "none")}
    if odd := set(given.values()) - {"type", "state"}:
        raise WorkflowError(f"A marker's class is 'type' or 'state', not {some(odd)}.")
    encoded = list(cells.uns[REMEMBERED].get("encoder_markers", [])) or None
    return config.naming(given).model_copy(update={"encoder_markers": encoded})


def extend_to(
    adata: AnnData, cells: AnnData, rows: np.ndarray, extender: Extender, catalogue: pd.DataFrame
) -> None:
    """Give `adata` the populations of all `cells`, of which `rows` are the subsample."""
    place = np.full(cells.n_obs, -1)
    place[rows] = np.arange(len(rows))
    obs, adata.obsm[keys.UMAP] = extender.extend(
        cells.obs.drop(columns=FOUND, errors="ignore"),
        place,
        cells.obsm[keys.LATENT],
        cells.layers[keys.CORRECTED],
    )
    obs = obs.assign(**names_of(obs[keys.CLUSTER], catalogue))
    obs[keys.LANDMARK] = np.isin(place, extender.landmark_rows)
    found, own = obs.columns.intersection(FOUND), adata.obs
    if CATALOGUE not in adata.uns and len(taken := own.columns.intersection(found)):
        own = own.assign(**{f"{name}_original": own[name] for name in taken})
        warnings.warn(f"Your {some(taken)} in obs is kept as '<name>_original'.", stacklevel=3)
    adata.obs = own.assign(**{name: obs[name].array for name in found})
    adata.uns[CATALOGUE] = catalogue


def _corrected(adata: AnnData, **given: Any) -> AnnData:
    """One batch of one panel needs no model."""
    cells = _cohort.as_cohort(adata, **given)
    if keys.CORRECTED not in cells.layers:
        if cells.obs[keys.BATCH].nunique() > 1 or not cells.var[keys.BACKBONE].all():
            raise WorkflowError("There are several batches or panels. Run cw.tl.integrate first.")
        _cohort.refuse_raw(cells)
        cells.layers[keys.CORRECTED] = cells.X
    if keys.LATENT not in cells.obsm:
        cells.obsm[keys.LATENT] = cells.layers[keys.CORRECTED]
    return cells


def populations(
    adata: AnnData,
    *,
    annotation: Mapping[str, Any] | None = None,
    clustering: Mapping[str, Any] | None = None,
    marker_classes: Mapping[str, str] | None = None,
    sample_key: str | None = None,
    label_key: str | None = None,
    layer: str | None = None,
    seed: int = 0,
) -> None:
    """Name each cell's lineage and type by gates, and find clusters within the types.

    `adata.obs` gains `lineage`, `cell_type`, `cluster`, `cluster_name` and `cell_type_confidence`,
    and `obsm` gains `X_umap`. `uns["populations"]` is a table with a row per cluster. A column of
    your own with one of these names is kept as `<name>_original`.

    Parameters
    ----------
    adata
        Cells that :func:`integrate` has corrected. One batch of one panel can do without that.
    annotation
        The config's keys of this name, such as `{"markers": "types.tsv"}`. Default: the built-in,
        model-written definitions, which you should check with :func:`~cytovi_workflow.pl.gates`.
    clustering
        The config's keys of this name, such as `{"resolution": 2}`.
    marker_classes
        `type` or `state` by marker, over those in `var["marker_class"]`. Only type markers define
        populations.
    sample_key, label_key, layer
        Default: as :func:`integrate` was told. A cell with a label takes it as its cell type.
    seed
        Seeds every random step.
    """
    config = checked(annotation, clustering=clustering, seed=seed)
    cells = _corrected(adata, sample_key=sample_key, label_key=label_key, layer=layer)
    rows, drawn = _cohort.subsample_of(cells, cells.uns[REMEMBERED].get("cells"), seed)
    drawn.obs = drawn.obs.drop(columns=FOUND, errors="ignore")
    naming = naming_of(cells, config, marker_classes)
    found, catalogue = find_populations(drawn, naming, config.clustering, seed)
    lay_out(drawn, seed)
    extend_to(
        adata, cells, rows, Extender(drawn, labeller_for(drawn, seed), found, seed), catalogue
    )
    adata.uns[GATES], adata.uns[REMEMBERED] = found.typing.model_dump_json(), cells.uns[REMEMBERED]
    adata.var[keys.MARKER_CLASS] = adata.var_names.map(drawn.var[keys.MARKER_CLASS]).fillna("")


def annotate(adata: AnnData, names: Mapping[str | int, str]) -> None:
    """Give clusters a cell type of your own. Clusters with one name become one type.

    Parameters
    ----------
    adata
        Cells that have been through :func:`populations`.
    names
        The new cell type, by the cluster's number or name, such as `{7: "Plasmablasts"}`.
    """
    _cohort.require(adata, CATALOGUE, made_by="cw.tl.populations")
    table = adata.uns[CATALOGUE].astype(dict.fromkeys(NAMES, str))
    number_of = {
        own: number for number, name in table[keys.CLUSTER_NAME].items() for own in (number, name)
    }
    given = {number_of[find_name(str(key), number_of, "a cluster")]: x for key, x in names.items()}
    if given:
        adata.uns[CATALOGUE] = table = renamed(table, given)
        adata.obs = adata.obs.assign(**names_of(adata.obs[keys.CLUSTER], table))
