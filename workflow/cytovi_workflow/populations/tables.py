"""Counts and expression per sample and population, at every level."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from cytovi_workflow.core import keys
from cytovi_workflow.populations.catalogue import LEVELS
from cytovi_workflow.populations.summary import Summary

VALUES_AT_ONCE = 30_000_000


def _medians(ordered: np.ndarray) -> np.ndarray:
    """Per row. Sorting uses the processor's vector units, and beats `np.median` several times."""
    size, ordered = ordered.shape[1], np.sort(ordered, axis=1)
    return (ordered[:, (size - 1) // 2] + ordered[:, size // 2]) / 2


class PopulationTables:
    """`add` each sample's events. The catalogue lists a population's clusters together."""

    def __init__(
        self, catalogue: pd.DataFrame, samples: Sequence[str], markers: Sequence[str]
    ) -> None:
        self.catalogue, self.samples = catalogue.reset_index(), list(samples)
        names, parents = (list(catalogue[name]) for name in (keys.CLUSTER_NAME, keys.CELL_TYPE))
        self.clusters = Summary.empty(len(samples), list(catalogue.index), markers, names, parents)
        self.runs = {level: self.catalogue.groupby(level, sort=False).indices for level in LEVELS}
        self.medians = {
            level: np.full((len(samples), len(runs), len(markers)), np.nan, np.float32)
            for level, runs in self.runs.items()
        }

    def add(self, sample: int, clusters: pd.Categorical, values: np.ndarray) -> None:
        """`values` may be a dataset on disk: a large sample is read a few markers at a time."""
        codes = clusters.set_categories(self.clusters.groups).codes
        order = np.argsort(codes, stable=True)
        counts = np.bincount(codes, minlength=len(self.catalogue))
        edges, summary = np.concatenate([[0], np.cumsum(counts)]), self.clusters
        summary.events[sample], summary.counts[sample] = len(codes), counts
        width = max(1, VALUES_AT_ONCE // max(1, len(codes)))
        for first in range(0, values.shape[1] * bool(len(codes)), width):
            markers = slice(first, first + width)
            block = values[:, markers].take(order, axis=0).T
            medians: dict[tuple[int, int], np.ndarray] = {}
            for level, runs in self.runs.items():
                for place, rows in enumerate(runs.values()):
                    if (span := (edges[rows[0]], edges[rows[-1] + 1]))[1] == span[0]:
                        continue
                    own = np.ascontiguousarray(block[:, slice(*span)])
                    if span not in medians:
                        medians[span] = _medians(own)
                    self.medians[level][sample, place, markers] = medians[span]
                    if level == keys.CLUSTER:
                        own = np.nan_to_num(own.astype(float), copy=False)
                        summary.sums[sample, place, markers] = own.sum(axis=1)
                        summary.squares[sample, place, markers] = np.einsum("mc,mc->m", own, own)

    def summaries(self) -> dict[str, Summary]:
        """By level, from the coarsest."""
        table = self.catalogue
        lineage_of = dict(zip(table[keys.CELL_TYPE], table[keys.LINEAGE], strict=True))
        types = self.clusters.parent_level(lineage_of)
        return {
            keys.LINEAGE: types.parent_level({}),
            keys.CELL_TYPE: types,
            keys.CLUSTER: self.clusters,
        }

    def _rows(self, level: str, summary: Summary, *more: np.ndarray) -> pd.DataFrame:
        names = [keys.SAMPLE, "level", "population", "marker"][: 3 + len(more)]
        index = pd.MultiIndex.from_product(
            [self.samples, [level], summary.groups, *more], names=names
        )
        return index.to_frame(index=False)

    def counts(self) -> pd.DataFrame:
        tables, above = [], None
        for level, summary in self.summaries().items():
            whole = parent = summary.events[:, None]
            if above:
                parent = above.counts[:, pd.Index(above.groups).get_indexer(summary.parents)]
            with np.errstate(invalid="ignore"):
                table = self._rows(level, summary).assign(
                    count=summary.counts.ravel().astype(int),
                    percent=(100 * summary.counts / whole).ravel(),
                    percent_of_parent=(100 * summary.counts / parent).ravel(),
                    name=np.tile(summary.names, len(self.samples)),
                    parent=np.tile(summary.parents, len(self.samples)),
                )
            tables.append(table)
            above = summary
        return pd.concat(tables, ignore_index=True)

    def expression(self) -> pd.DataFrame:
        """Of measured markers, in populations that a sample has."""
        tables = []
        for level, summary in self.summaries().items():
            counts = summary.counts[:, :, None]
            table = self._rows(level, summary, summary.markers).assign(
                mean=(summary.sums / np.maximum(counts, 1)).ravel(),
                median=self.medians[level].ravel(),
            )
            tables.append(table[(summary.measured[:, None] & (counts > 0)).ravel()])
        return pd.concat(tables, ignore_index=True)
