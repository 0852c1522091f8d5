"""New cells in a reference: their latent, layers, cluster, UMAP position, novelty and label."""

import numpy as np
import pandas as pd
from anndata import AnnData

from cytovi_workflow.config.model import Outputs
from cytovi_workflow.core import keys
from cytovi_workflow.model.cohort_model import CohortModel
from cytovi_workflow.model.scaling import scale
from cytovi_workflow.populations.landmarks import Landmarks, choose_landmarks
from cytovi_workflow.reference.adapting import scaling_curves
from cytovi_workflow.reference.mapped import MappedModel, along
from cytovi_workflow.reference.novelty import novelty

DRIFT_CELLS = 1000


def place(cells: AnnData, mapped: MappedModel, outputs: Outputs, landmarks: int, seed: int) -> None:
    """Add all that a trained analysis's subsample has."""
    atlas, common, obs = mapped.atlas, mapped.common, cells.obs
    moved = mapped.on_reference(cells.X, obs)
    latent, layers = mapped.express(cells.X, obs, outputs, seed)
    cells.obsm[keys.LATENT] = latent
    cells.obsm[keys.LATENT_SD] = common.posterior(
        AnnData(moved, var=cells.var[[]][: moved.shape[1]])
    )[1]
    scaled = common.inputs.in_support(scale(moved, common.inputs.scaler.common))
    layers[keys.SCALED] = np.pad(
        np.nan_to_num(scaled), [(0, 0), (0, cells.n_vars - moved.shape[1])]
    )
    layers[keys.MEASURED] = (~np.isnan(cells.X)).astype(np.int8)
    cells.layers.update(layers)
    cells.var = cells.var.join(common.reliability())

    rows = choose_landmarks(cells, landmarks, seed)
    found, positions, _ = Landmarks(atlas.latent, atlas.clusters, atlas.umap, seed).place(
        latent[rows]
    )
    clusters, umap, nearest = Landmarks(latent[rows], found, positions, seed).place(latent)
    clusters[rows], umap[rows], nearest[rows] = found, positions, np.arange(len(rows))
    cells.obsm[keys.UMAP] = umap
    obs[keys.LANDMARK] = np.isin(np.arange(cells.n_obs), rows)
    obs[keys.NOVELTY] = novelty(atlas, moved[rows][:, common.layout.encoded], seed)[nearest]
    if labeller := mapped.labeller(cells, seed):
        cells.obs = obs.assign(**labeller.columns(latent, obs[keys.NOVELTY].to_numpy()))
    # Cells unlike any in the reference form one more cluster, and take no name from it.
    known = atlas.description.clusters
    clusters[obs[keys.NOVELTY] > (mapped.adaptation.settings.unknown_above or np.inf)] = len(known)
    named = pd.Categorical.from_codes(clusters, [*known, str(len(known))])
    cells.obs[keys.CLUSTER], cells.uns[keys.UNKNOWN] = (
        named.remove_unused_categories(),
        str(len(known)),
    )


def drift_table(cells: AnnData, model: CohortModel, mapped: MappedModel, seed: int) -> pd.DataFrame:
    """Per sample, its cells' median distance from the reference, relative to its own cells'."""
    atlas, rng = mapped.atlas, np.random.default_rng(seed)
    uniform = ~cells.obs[keys.TOP_UP].to_numpy()
    obs, values = cells.obs[uniform], cells.X[uniform, : len(model.layout.markers)]
    codes, limit = mapped.layout.group_codes(obs), mapped.adaptation.settings.unknown_above
    scalings = [
        scaling_curves(model, group, values[codes == code], apart=False)
        for code, group in enumerate(mapped.layout.groups)
    ]

    def drift(curves: dict, rows: np.ndarray) -> float:
        distances = atlas.distance(along(curves, values[rows])[:, model.layout.encoded])
        return float(np.median(distances)) / atlas.typical_distance

    table = []
    for sample, rows in obs.groupby(keys.SAMPLE, observed=True).indices.items():
        code, drawn = codes[rows[0]], rng.permutation(rows)[:DRIFT_CELLS]
        table.append(
            {
                keys.SAMPLE: sample,
                keys.BATCH: mapped.layout.groups[code].batch,
                "cells": len(rows),
                "drift": drift(scalings[code], drawn),
                "drift_after_mapping": drift(mapped.adaptation.curves[code], drawn),
                "unknown_share": (obs[keys.NOVELTY].iloc[rows] > (limit or 1)).mean(),
            }
        )
    return pd.DataFrame(table)
