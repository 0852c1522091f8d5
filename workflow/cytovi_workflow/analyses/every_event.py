"""The fitted model, clusters and labels, applied to every event of a sample."""

from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from cytovi_workflow.cohort.merging import chunks, widen
from cytovi_workflow.config.model import Outputs
from cytovi_workflow.core import keys
from cytovi_workflow.formats.sample_file import SampleFile
from cytovi_workflow.formats.store import Events, read_header
from cytovi_workflow.model.cohort_model import CohortModel
from cytovi_workflow.populations.catalogue import names_of
from cytovi_workflow.populations.finding import Populations
from cytovi_workflow.populations.label_transfer import Labeller
from cytovi_workflow.populations.landmarks import Landmarks
from cytovi_workflow.reference.mapped import MappedModel


class Applier:
    """Events in the subsample keep their position.

    Cells mapped onto a reference have no `populations`, and take their neighbours' cluster.
    """

    def __init__(
        self,
        model: CohortModel | MappedModel,
        cells: AnnData,
        labeller: Labeller | None,
        populations: Populations | None,
        catalogue: pd.DataFrame,
        outputs: Outputs,
        seed: int,
    ) -> None:
        self.model, self.cells, self.labeller = model, cells, labeller
        self.populations, self.catalogue = populations, catalogue
        self.outputs, self.seed = outputs, seed
        self.rows_of = cells.obs.groupby(keys.SAMPLE, observed=True).indices
        self.clusters = cells.obs[keys.CLUSTER].cat.codes.to_numpy()
        self.landmark_rows = rows = np.flatnonzero(cells.obs[keys.LANDMARK])
        latent, positions = cells.obsm[keys.LATENT], cells.obsm[keys.UMAP]
        self.landmarks = Landmarks(latent[rows], self.clusters[rows], positions[rows], seed)

    def _place(
        self, rows: np.ndarray, event: np.ndarray, latent: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        found = pd.Index(self.cells.obs[keys.EVENT].to_numpy()[rows]).get_indexer(event)
        nearest, new = rows[found].astype(np.int32), found < 0
        clusters, positions = self.clusters[nearest], self.cells.obsm[keys.UMAP][nearest]
        clusters[new], positions[new], landmark = self.landmarks.place(latent[new])
        nearest[new] = self.landmark_rows[landmark]
        return clusters, positions, nearest

    def _piece(
        self, piece: Events, rows: np.ndarray, described: pd.DataFrame, seed: int
    ) -> tuple[dict[str, np.ndarray], pd.DataFrame]:
        values, known = widen(piece, self.model.layout.markers), self.cells.obs
        latent, layers = self.model.express(values, known.iloc[rows[:1]], self.outputs, seed)
        clusters, positions, nearest = self._place(rows, piece.event, latent)
        obs = described.take(np.zeros(len(values), dtype=int)).reset_index(drop=True)
        obs[keys.EVENT], obs[keys.NEAREST_CELL] = piece.event, nearest
        obs[keys.CLUSTER] = pd.Categorical.from_codes(clusters, dtype=known[keys.CLUSTER].dtype)
        if keys.LABEL in known:
            labels = pd.Categorical.from_codes(piece.label_codes, piece.label_names)
            obs[keys.LABEL] = labels.set_categories(known[keys.LABEL].cat.categories)
        if keys.NOVELTY in known:
            obs[keys.NOVELTY] = known[keys.NOVELTY].to_numpy()[nearest]
        if self.labeller:
            obs = obs.assign(**self.labeller.columns(latent, obs.get(keys.NOVELTY)))
        if self.populations:
            corrected = pd.DataFrame(
                layers[keys.CORRECTED], columns=self.cells.var_names, copy=False
            )
            obs = obs.assign(**self.populations.assign(corrected, latent, obs))
        obs = obs.assign(**names_of(obs[keys.CLUSTER], self.catalogue))
        arrays = {"X": values, f"obsm/{keys.LATENT}": latent, f"obsm/{keys.UMAP}": positions}
        return arrays | {f"layers/{name}": layer for name, layer in layers.items()}, obs

    def write(self, name: str, events: Path, sheet_row: pd.DataFrame, target: Path) -> None:
        header, known = read_header(events), self.cells.obs
        # A sample without events has no cell of its own, and its file no rows: any cell will do.
        rows = self.rows_of.get(name, np.zeros(1, dtype=int))
        own = known.iloc[rows[:1]][[keys.SAMPLE, keys.BATCH, keys.PANEL, keys.TECHNOLOGY]]
        described = pd.concat([part.reset_index(drop=True) for part in (own, sheet_row)], axis=1)
        for column in described.select_dtypes("category"):
            if described[column].notna().all():
                described[column] = described[column].cat.remove_unused_categories()
        var = self.cells.var.assign(**{keys.MEASURED: ~np.isnan(self.cells.X[rows[0]])})
        complete = var[keys.MEASURED].all()
        # By name, so that a sample's draws do not depend on which others share its job.
        rng = np.random.default_rng([self.seed, *name.encode()])
        with SampleFile(target, name, header.n_events, var) as file:
            for piece in chunks(events, len(var) * (1 + self.outputs.predictive_draws // 4)):
                arrays, obs = self._piece(piece, rows, described, int(rng.integers(2**31)))
                if complete:
                    del arrays[f"layers/{keys.IMPUTED}"]
                file.append(arrays, obs, piece.event)
            if complete:
                # A second name for the same bytes.
                file.file[f"layers/{keys.IMPUTED}"] = file.file["X"]
