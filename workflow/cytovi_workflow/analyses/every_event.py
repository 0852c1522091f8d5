"""The fitted model, clusters and labels, applied to every event of a sample."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np
import pandas as pd

from cytovi_workflow.analyses.event_names import ORDER, ORIGIN, EventNames, one_value
from cytovi_workflow.cohort.merging import widen
from cytovi_workflow.config.model import Outputs
from cytovi_workflow.core import keys
from cytovi_workflow.core.workers import in_processes
from cytovi_workflow.formats.packed import rounded
from cytovi_workflow.formats.sample_file import Piece, SampleFile, piece_of, set_column
from cytovi_workflow.formats.store import Events, read_events, read_header
from cytovi_workflow.model.cohort_model import CohortModel
from cytovi_workflow.populations.extending import Extender
from cytovi_workflow.populations.medians import stored_medians
from cytovi_workflow.populations.summary import Summary
from cytovi_workflow.populations.tally import Tally, cluster_sets, distinct_sets
from cytovi_workflow.reference.mapped import MappedModel

VALUES_PER_PIECE = 1_400_000
LARGE_SAMPLE_VALUES = 20_000_000
WITH_MEASUREMENTS = (keys.IMPUTED, keys.IMPUTED_DRAW)
STEPS_PER_RANGE, COARSER_SD, LATENT_STEP, UMAP_STEP = 4096, 8, 2**-13, 2**-9
"""How finely the model's estimates are stored. Measurements are exact."""


class Task(NamedTuple):
    sample: str
    events: Path
    target: Path


class Applied(NamedTuple):
    piece: Piece
    sums: Summary
    clusters: np.ndarray
    nearest: np.ndarray


class Applier:
    def __init__(
        self,
        model: CohortModel | MappedModel,
        extender: Extender,
        names: EventNames,
        outputs: Outputs,
        label_column: str,
        seed: int,
    ) -> None:
        """Events are tallied by cluster and `label_column`."""
        self.model, self.extender, self.names, self.outputs = model, extender, names, outputs
        self.label_column, self.seed = label_column, seed
        self.cells, obs = extender.cells, extender.cells.obs
        corrected, imputed = (self.cells.layers[name] for name in (keys.CORRECTED, keys.IMPUTED))
        self.is_corrected = not np.array_equal(corrected, imputed)
        some = np.nan_to_num(corrected[:: 1 + len(obs) // 10_000])
        ranges = np.ptp(np.quantile(some, [0.01, 0.99], axis=0), axis=0)
        self.steps = np.where(ranges > 0, ranges, 1) / STEPS_PER_RANGE
        self.rows_of = obs.groupby(keys.SAMPLE, observed=True).indices
        self.clusters = list(obs[keys.CLUSTER].cat.categories)
        self.labels = list(obs[label_column].cat.categories) if label_column in obs else []
        self.sets = distinct_sets(cluster_sets(names.catalogue, self.clusters))

    def _no_sums(self) -> Summary:
        return Summary.empty(1, self.clusters + self.labels, self.model.layout.markers)

    def _to_store(self, name: str, layer: np.ndarray, gaps: np.ndarray) -> np.ndarray:
        if name in WITH_MEASUREMENTS:
            layer[:, gaps] = rounded(layer[:, gaps], self.steps[gaps])
            return layer
        return rounded(layer, self.steps * (COARSER_SD if name == keys.IMPUTED_SD else 1))

    def _apply(
        self, sample: str, events: Events, rows: np.ndarray, size: int, seed: int
    ) -> Applied:
        values, known = widen(events, self.model.layout.markers), self.cells.obs
        # A failed stain has values in the file, but none in the subsample.
        values[:, gaps := np.flatnonzero(np.isnan(self.cells.X[rows[0]]))] = np.nan
        latent, layers = self.model.express(values, known.iloc[rows[:1]], self.outputs, seed)
        given = {
            keys.SAMPLE: pd.Categorical.from_codes(np.zeros(len(values), np.int8), [sample]),
            keys.EVENT: events.event,
        }
        if keys.LABEL in known:
            labels = pd.Categorical.from_codes(events.label_codes, events.label_names)
            given[keys.LABEL] = labels.set_categories(known[keys.LABEL].cat.categories)
        found = pd.Index(known[keys.EVENT].to_numpy()[rows]).get_indexer(events.event)
        own = np.where(found < 0, -1, rows[found])
        obs, umap = self.extender.extend(pd.DataFrame(given), own, latent, layers[keys.CORRECTED])
        del obs[keys.SAMPLE]

        sums, clusters = self._no_sums(), obs[keys.CLUSTER].array.codes
        sums.add(0, clusters, layers[keys.IMPUTED])
        if self.labels:
            codes = obs[self.label_column].array.set_categories(self.labels).codes.astype(int)
            sums.add(0, np.where(codes < 0, -1, codes + len(self.clusters)), layers[keys.IMPUTED])
        if not self.is_corrected:
            del layers[keys.CORRECTED]
        arrays = {f"layers/{name}": self._to_store(name, x, gaps) for name, x in layers.items()}
        arrays[f"obsm/{keys.LATENT}"] = rounded(latent, LATENT_STEP)
        arrays[f"obsm/{keys.UMAP}"] = rounded(umap, UMAP_STEP)
        nearest = obs[keys.NEAREST_CELL].to_numpy()
        return Applied(piece_of(arrays, obs, size), sums, clusters, nearest)

    def write(self, task: Task, workers: int = 1) -> Tally:
        n_events, known = read_header(task.events).n_events, self.cells.obs
        # A sample without events has no cell of its own, and its file no rows: any cell will do.
        rows = self.rows_of.get(task.sample, np.zeros(1, dtype=int))
        measured = ~np.isnan(self.cells.X[rows[0]])
        width = max(20, len(measured) * (1 + self.outputs.predictive_draws // 4))
        count = 1 + n_events * width // VALUES_PER_PIECE
        size = -(-n_events // count)
        # By name, so that a sample's draws do not depend on which others share its job.
        rng = np.random.default_rng([self.seed, *task.sample.encode()])
        seeds = rng.integers(2**31, size=count)

        def apply(number: int) -> Applied:
            events = read_events(task.events, slice(number * size, (number + 1) * size))
            return self._apply(task.sample, events, rows, size, int(seeds[number]))

        total, clusters, nearest = self._no_sums(), [], []
        with h5py.File(task.target, "w") as file:
            written = SampleFile(file, task.sample, n_events)
            for part in in_processes(apply, range(-(-n_events // size) if size else 1), workers):
                written.append(part.piece)
                total.include(part.sums)
                clusters.append(part.clusters)
                nearest.append(part.nearest)
            written.finish(self.cells.var.assign(**{keys.MEASURED: measured}))
            obs = file["obs"]
            for name in ORIGIN:
                column = one_value(known[name], rows[0])
                own = column._replace(categories=[task.sample]) if name == keys.SAMPLE else column
                set_column(obs, name, own)
            obs.attrs[ORDER] = [*ORIGIN, *obs.attrs[ORDER]]
            self.names.write(obs, task.sample)
        total.events[0], total.measured[0] = n_events, measured & bool(n_events)
        codes = np.concatenate(clusters)
        medians = stored_medians(task.events, list(total.markers), codes, self.sets, workers)
        return Tally.of_sample(
            task.sample, total, self.sets, medians, codes, np.concatenate(nearest)
        )

    def write_all(self, tasks: Sequence[Task], workers: int) -> Iterator[Tally]:
        """A large sample has all the workers to itself. The others have one each."""
        width, small = self.cells.n_vars, []
        for task in tasks:
            is_large = read_header(task.events).n_events * width > LARGE_SAMPLE_VALUES
            if is_large or len(tasks) < workers:
                yield self.write(task, workers)
            else:
                small.append(task)
        yield from in_processes(self.write, small, workers)
