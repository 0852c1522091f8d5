"""The fitted model, clusters and labels, applied to every event of a sample."""

from pathlib import Path

import numpy as np
import pandas as pd

from cytovi_workflow.cohort.merging import chunks, widen
from cytovi_workflow.config.model import Outputs
from cytovi_workflow.core import keys
from cytovi_workflow.formats.sample_file import SampleFile
from cytovi_workflow.formats.store import Events, read_header
from cytovi_workflow.model.cohort_model import CohortModel
from cytovi_workflow.populations.extending import Extender
from cytovi_workflow.reference.mapped import MappedModel


class Applier:
    def __init__(
        self, model: CohortModel | MappedModel, extender: Extender, outputs: Outputs, seed: int
    ) -> None:
        self.model, self.extender, self.cells = model, extender, extender.cells
        self.outputs, self.seed = outputs, seed
        self.rows_of = self.cells.obs.groupby(keys.SAMPLE, observed=True).indices

    def _piece(
        self, piece: Events, rows: np.ndarray, described: pd.DataFrame, seed: int
    ) -> tuple[dict[str, np.ndarray], pd.DataFrame]:
        values, known = widen(piece, self.model.layout.markers), self.cells.obs
        # A failed stain has values in the file, but none in the subsample.
        values[:, np.isnan(self.cells.X[rows[0]])] = np.nan
        latent, layers = self.model.express(values, known.iloc[rows[:1]], self.outputs, seed)
        obs = described.take(np.zeros(len(values), dtype=int)).reset_index(drop=True)
        obs[keys.EVENT] = piece.event
        if keys.LABEL in known:
            labels = pd.Categorical.from_codes(piece.label_codes, piece.label_names)
            obs[keys.LABEL] = labels.set_categories(known[keys.LABEL].cat.categories)
        found = pd.Index(known[keys.EVENT].to_numpy()[rows]).get_indexer(piece.event)
        own = np.where(found < 0, -1, rows[found])
        obs, positions = self.extender.extend(obs, own, latent, layers[keys.CORRECTED])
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
