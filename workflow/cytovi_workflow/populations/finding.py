"""Find a cohort's populations: cell types by gates or labels, and clusters within each."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from pydantic import BaseModel

from cytovi_workflow.config.populations import Clustering, Naming
from cytovi_workflow.core import keys
from cytovi_workflow.core.markers import marker_key
from cytovi_workflow.core.neighbours import rows_by_code
from cytovi_workflow.core.sampling import uniform_rows
from cytovi_workflow.populations.catalogue import catalogue_of
from cytovi_workflow.populations.cell_typing import Typing
from cytovi_workflow.populations.definitions import built_in_for, read_cut, read_definitions
from cytovi_workflow.populations.gating import Gating, Name
from cytovi_workflow.populations.label_transfer import labeller_for
from cytovi_workflow.populations.landmarks import choose_landmarks
from cytovi_workflow.populations.marker_classes import TYPE, marker_classes
from cytovi_workflow.populations.profiles import like_units
from cytovi_workflow.populations.subclusters import Subclusters
from cytovi_workflow.sheets.levels import find_name

RELIABLE = 0.8
"""The held-out correlation from which a marker that some samples lack may define a type."""
GRAPH_CELLS_PER_TYPE = 200


def _corrected(cells: AnnData) -> pd.DataFrame:
    return pd.DataFrame(cells.layers[keys.CORRECTED], columns=cells.var_names, copy=False)


def _take(corrected: pd.DataFrame, markers: list[str]) -> np.ndarray:
    return corrected.to_numpy().take(corrected.columns.get_indexer(markers), axis=1)


def _type_markers(cells: AnnData, among: pd.Series) -> list[str]:
    """A panel of state markers alone is still clustered."""
    chosen = among & (cells.var[keys.MARKER_CLASS] == TYPE)
    return list(cells.var_names[chosen if chosen.sum() > 1 else among])


def fit_gating(cells: AnnData, naming: Naming) -> Gating:
    """On the corrected values. Adds `marker_class` to `var`."""
    var, every = cells.var, list(cells.var_names[np.isfinite(cells.layers[keys.CORRECTED][0])])
    var[keys.MARKER_CLASS] = marker_classes(list(var.index), naming.classes)
    reliable = var.get(keys.RELIABILITY, pd.Series(0, var.index)) >= RELIABLE
    markers = _type_markers(cells, (var[keys.BACKBONE] | reliable) & var.index.isin(every))
    table = naming.definitions or built_in_for(every)
    # A user's own table may name any marker.
    definitions = read_definitions(table, every if isinstance(table, Path) else markers)
    given = {read_cut(text, every): value for text, value in naming.thresholds.items()}
    markers = list(dict.fromkeys([*markers, *definitions.markers, *(cut[0] for cut in given)]))
    rows = np.random.default_rng(0).permutation(cells.n_obs)
    return Gating.fit(
        pd.DataFrame(_take(_corrected(cells), markers)[rows], columns=markers), definitions, given
    )


def gate_cells(cells: AnnData, gating: Gating) -> tuple[np.ndarray, np.ndarray]:
    return gating.call(_take(_corrected(cells), gating.markers))


class Populations(BaseModel):
    """All that is needed to give any event of the cohort its cluster, and so its names."""

    typing: Typing
    clustered: dict[str, float]
    """The markers that were clustered, with their units. None of them where the latent was."""
    subclusters: Subclusters

    def assign(
        self, corrected: pd.DataFrame, latent: np.ndarray, obs: pd.DataFrame
    ) -> dict[str, object]:
        """The columns `cluster` and `cell_type_confidence`. `obs` has the sample and any labels."""
        gating = self.typing.gating
        types, confidence = gating.call(_take(corrected, gating.markers))
        self.typing.overrule(obs, types, confidence)
        self.typing.drop_rare(types, confidence)
        return self._columns(_points(corrected, latent, self.clustered), types, confidence)

    def _columns(
        self, points: np.ndarray, types: np.ndarray, confidence: np.ndarray
    ) -> dict[str, object]:
        clusters, type_of = self.subclusters.assign(points, types), self.subclusters.type_of_cluster
        return {
            keys.CLUSTER: pd.Categorical.from_codes(clusters, list(map(str, range(len(type_of))))),
            keys.TYPE_CONFIDENCE: confidence * (type_of[clusters] == types),
        }


def _points(
    corrected: pd.DataFrame, latent: np.ndarray, clustered: Mapping[str, float]
) -> np.ndarray:
    units = np.array(list(clustered.values()), np.float32)
    return _take(corrected, list(clustered)) / units if clustered else latent


def _clustered(cells: AnnData, naming: Naming) -> dict[str, float]:
    """Imputed values lack the noise of measured ones, and would set panels apart."""
    among = cells.var[keys.BACKBONE].copy()
    if naming.encoder_markers:
        among &= among.index.map(marker_key).isin(list(map(marker_key, naming.encoder_markers)))
    markers = _type_markers(cells, among)
    return dict(
        zip(markers, map(float, like_units(_take(_corrected(cells), markers))), strict=True)
    )


def _split(names: list[Name], types: np.ndarray, settings: Clustering) -> dict[int, float]:
    """The resolution of each type that `clustering.split` names, by itself or by its lineage."""
    sizes, split = np.bincount(types, minlength=len(names)), dict[int, float]()
    known = [text for name, size in zip(names, sizes, strict=True) if size for text in name[:2]]
    for text, resolution in settings.split.items():
        wanted = find_name(text, known, "a lineage or cell type that clustering.split can take")
        codes = [code for code, name in enumerate(names) if wanted in name[:2]]
        split |= {code: resolution * (sizes[code] / sizes[codes].sum()) ** 0.5 for code in codes}
    return split


def find_populations(
    cells: AnnData, naming: Naming, settings: Clustering, seed: int
) -> tuple[Populations, pd.DataFrame]:
    """Give the corrected subsample its clusters, landmarks and predicted labels.

    The table has a row per cluster.
    """
    gating = fit_gating(cells, naming)
    typing = Typing(gating=gating, names=gating.names)
    types, confidence = gate_cells(cells, gating)
    if labeller := labeller_for(cells, seed):
        cells.obs = cells.obs.assign(**labeller.columns(cells.obsm[keys.LATENT]))
        typing.learn_labels(cells.obs, types)
    typing.overrule(cells.obs, types, confidence)
    typing.learn_rare(cells.obs, types)
    typing.drop_rare(types, confidence)

    rng, rows = np.random.default_rng(seed), [choose_landmarks(cells, settings.cells, seed)]
    for _, own in rows_by_code(types):
        lacking = GRAPH_CELLS_PER_TYPE - int(np.isin(own, rows[0]).sum())
        rows.append(own[uniform_rows(len(own), max(lacking, 0), rng)])
    landmarks = np.unique(np.concatenate(rows))
    clustered = _clustered(cells, naming) if settings.space == "markers" else {}
    points, split = (
        _points(_corrected(cells), cells.obsm[keys.LATENT], clustered),
        _split(typing.names, types, settings),
    )
    subclusters = Subclusters.fit(points, types, landmarks, settings, split, seed)
    populations = Populations(typing=typing, clustered=clustered, subclusters=subclusters)
    cells.obs = cells.obs.assign(**populations._columns(points, types, confidence))
    cells.obs[keys.LANDMARK] = np.isin(np.arange(cells.n_obs), landmarks)
    about = pd.DataFrame(typing.names).iloc[subclusters.type_of_cluster]
    about = about.set_axis(cells.obs[keys.CLUSTER].cat.categories)
    return populations, catalogue_of(cells, about.assign(stability=subclusters.stability), gating)
