"""Turn a finished analysis into a reference, which names no sample, batch or donor."""

import json
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from cytovi_workflow.core import keys
from cytovi_workflow.core.sampling import uniform_rows
from cytovi_workflow.model.cohort_model import CohortModel
from cytovi_workflow.model.layout import Layout
from cytovi_workflow.populations.catalogue import NAMES, write_catalogue
from cytovi_workflow.reference.atlas import Atlas
from cytovi_workflow.reference.description import CELL_TYPES, TRANSFORMS, Description

# Drawn for every label, on top of the cells that the clusters were found on.
CELLS_PER_LABEL = 2000


def _numbered(names: Iterable[str]) -> dict[str, str]:
    """Numbers that sort as the names did, since the model's inputs follow that order."""
    return {name: f"{number:05}" for number, name in enumerate(sorted(set(names)))}


def _anonymous(layout: Layout) -> Layout:
    batches = _numbered(group.batch for group in layout.groups)
    panels = _numbered(group.panel for group in layout.groups)
    groups = [
        group.model_copy(update={"batch": batches[group.batch], "panel": panels[group.panel]})
        for group in layout.groups
    ]
    levels = {name: list(_numbered(own).values()) for name, own in layout.categorical.items()}
    return layout.model_copy(update={"groups": groups, "categorical": levels})


def _transforms(cells: AnnData) -> dict[str, dict[str, object]]:
    """Each marker's transform in the largest panel that has it."""
    by_panel = json.loads(cells.uns["transforms"])
    found: dict[str, dict[str, object]] = {}
    sizes = cells.obs.groupby([keys.PANEL, keys.TECHNOLOGY], observed=True).size()
    for panel, technology in sizes.sort_values().index:
        found |= {
            name: own | {keys.TECHNOLOGY: technology} for name, own in by_panel[panel].items()
        }
    return found


def atlas_of(cells: AnnData, layout: Layout, catalogue: pd.DataFrame, seed: int) -> Atlas:
    """Without labels, cell types stand in for them; for unassigned cells, clusters do."""
    obs, rng = cells.obs, np.random.default_rng(seed)
    source, types = keys.LABEL if keys.LABEL in obs else keys.CELL_TYPE, catalogue[keys.CELL_TYPE]
    names = types.where(types != keys.UNASSIGNED, catalogue[keys.CLUSTER_NAME])
    labels = obs[keys.LABEL] if keys.LABEL in obs else obs[keys.CLUSTER].astype(str).map(names)
    labels = labels.astype("category").cat.remove_unused_categories()
    kept = obs[keys.LANDMARK].to_numpy().copy()
    for members in labels.groupby(labels, observed=True).indices.values():
        kept[members[uniform_rows(len(members), CELLS_PER_LABEL, rng)]] = True
    rows = rng.permutation(np.flatnonzero(kept))
    description = Description.model_validate(
        {
            "markers": layout.markers,
            "encoder_markers": list(cells.var_names[layout.encoded]),
            "labels": list(labels.cat.categories),
            "label_source": source,
            "clusters": list(obs[keys.CLUSTER].cat.categories),
        }
    )
    return Atlas(
        description,
        latent=cells.obsm[keys.LATENT][rows],
        values=cells.layers[keys.CORRECTED][rows][:, layout.encoded],
        umap=cells.obsm[keys.UMAP][rows],
        clusters=obs[keys.CLUSTER].cat.codes.to_numpy(np.int32)[rows],
        labels=labels.cat.codes.to_numpy(np.int32)[rows],
    )


def write_reference(
    folder: Path, cells: AnnData, model: CohortModel, catalogue: pd.DataFrame, seed: int
) -> None:
    """`cells` are the subsample with its latent, corrected values, clusters and UMAP."""
    replace(model, inputs=replace(model.inputs, layout=_anonymous(model.layout))).save(folder)
    atlas_of(cells, model.layout, catalogue, seed).save(folder)
    (folder / TRANSFORMS).write_text(json.dumps(_transforms(cells), indent=1))
    write_catalogue(catalogue.filter([*NAMES, "ontology", "stability"]), folder / CELL_TYPES)
