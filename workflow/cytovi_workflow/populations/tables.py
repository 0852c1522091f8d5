"""Counts and expression per sample and population, at every level."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from cytovi_workflow.core import keys
from cytovi_workflow.formats.store import Stored
from cytovi_workflow.populations.medians import stored_medians
from cytovi_workflow.populations.summary import Summary
from cytovi_workflow.populations.tally import Tally, cluster_sets, distinct_sets


class PopulationTables:
    def __init__(self, tally: Tally, catalogue: pd.DataFrame, samples: Sequence[str]) -> None:
        self.tally, self.catalogue, self.samples = tally, catalogue, list(samples)
        self.clusters = pd.Index(tally.groups[: tally.sets.shape[1]])
        clusters = replace(
            tally.summary(samples, self.clusters.get_indexer(catalogue.index)),
            names=catalogue[keys.CLUSTER_NAME].to_numpy(str),
            parents=catalogue[keys.CELL_TYPE].to_numpy(str),
        )
        types = clusters.parent_level(dict(catalogue[[keys.CELL_TYPE, keys.LINEAGE]].to_numpy()))
        self.summaries = {
            keys.LINEAGE: types.parent_level({}),
            keys.CELL_TYPE: types,
            keys.CLUSTER: clusters,
        }

    def labels(self) -> Summary:
        return self.tally.summary(
            self.samples, np.arange(len(self.clusters), len(self.tally.groups))
        )

    def _medians(self, events: Mapping[str, Stored]) -> dict[str, np.ndarray]:
        by_level, sets = cluster_sets(self.catalogue, list(self.clusters)), self.tally.sets
        medians = self.tally.medians[self.tally.places(self.samples)]
        wanted = distinct_sets(by_level)
        if len(new := wanted[~(wanted[:, None] == sets).all(axis=2).any(axis=1)]):
            codes = dict(zip(self.tally.samples, self.tally.by_sample("clusters"), strict=True))
            markers = list(self.tally.markers)
            more = [
                stored_medians(events[name], markers, codes[name], new) for name in self.samples
            ]
            sets, medians = np.concatenate([sets, new]), np.hstack([medians, more])
        return {
            level: medians[:, (own[:, None] == sets).all(axis=2).argmax(axis=1)]
            for level, own in by_level.items()
        }

    def _rows(self, level: str, summary: Summary, *more: np.ndarray) -> pd.DataFrame:
        names = [keys.SAMPLE, "level", "population", "marker"][: 3 + len(more)]
        index = pd.MultiIndex.from_product(
            [self.samples, [level], summary.groups, *more], names=names
        )
        return index.to_frame(index=False)

    def counts(self) -> pd.DataFrame:
        tables, above = [], None
        for level, summary in self.summaries.items():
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

    def expression(self, events: Mapping[str, Stored]) -> pd.DataFrame:
        """Of measured markers, in populations that a sample has.

        The samples' `events` are read only if a change of names has joined clusters anew.
        """
        tables, medians = [], self._medians(events)
        for level, summary in self.summaries.items():
            counts = summary.counts[:, :, None]
            table = self._rows(level, summary, summary.markers).assign(
                mean=(summary.sums / np.maximum(counts, 1)).ravel(),
                median=medians[level].ravel(),
            )
            tables.append(table[(summary.measured[:, None] & (counts > 0)).ravel()])
        return pd.concat(tables, ignore_index=True)
