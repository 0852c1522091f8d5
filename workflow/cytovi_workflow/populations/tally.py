"""What later steps need of every event, so that none of them reads the events again."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from cytovi_workflow.populations.catalogue import LEVELS
from cytovi_workflow.populations.summary import Summary

SHARED = ("groups", "markers", "sets")
RAGGED = {"clusters": "events", "nearest": "nearest_sizes", "nearest_counts": "nearest_sizes"}


def cluster_sets(catalogue: pd.DataFrame, clusters: Sequence[str]) -> dict[str, np.ndarray]:
    """Per level, populations by `clusters`: which belong to it. The order is the catalogue's."""
    table, rows = catalogue.reset_index(), catalogue.index.get_indexer(pd.Index(clusters))
    codes = {level: pd.factorize(table[level])[0] for level in LEVELS}
    return {level: np.arange(own.max() + 1)[:, None] == own[rows] for level, own in codes.items()}


def distinct_sets(by_level: Mapping[str, np.ndarray]) -> np.ndarray:
    """A population that is the same at two levels counts once."""
    return np.unique(np.concatenate(list(by_level.values())), axis=0)


@dataclass
class Tally:
    """Of some samples. It knows clusters by their numbers, and so outlasts a change of names."""

    groups: np.ndarray
    """The clusters, and then any labels."""
    markers: np.ndarray
    sets: np.ndarray
    """Those sets of clusters that have `medians`."""
    samples: np.ndarray
    events: np.ndarray
    measured: np.ndarray
    counts: np.ndarray
    sums: np.ndarray
    squares: np.ndarray
    """These five are as in a `Summary`, with gaps imputed."""
    medians: np.ndarray
    """Samples by sets by markers."""
    clusters: np.ndarray
    """Each event's, one sample after another."""
    nearest: np.ndarray
    nearest_counts: np.ndarray
    nearest_sizes: np.ndarray
    """The subsample's cells that stand for events, for how many, and their number per sample."""

    @classmethod
    def of_sample(
        cls,
        name: str,
        sums: Summary,
        sets: np.ndarray,
        medians: np.ndarray,
        clusters: np.ndarray,
        nearest: np.ndarray,
    ) -> Self:
        cells, counts = np.unique(nearest, return_counts=True)
        return cls(
            **{key: x for key, x in vars(sums).items() if key not in ("names", "parents")},
            sets=sets,
            samples=np.array([name]),
            medians=medians[None],
            clusters=clusters,
            nearest=cells,
            nearest_counts=counts.astype(np.min_scalar_type(counts.max(initial=0))),
            nearest_sizes=np.array([len(cells)]),
        )

    @classmethod
    def joined(cls, tallies: Iterable[Self]) -> Self:
        parts = list(tallies)
        arrays = {key.name: [getattr(part, key.name) for part in parts] for key in fields(cls)}
        return cls(**{k: x[0] if k in SHARED else np.concatenate(x) for k, x in arrays.items()})

    @classmethod
    def load(cls, paths: Iterable[Path]) -> Self:
        return cls.joined(cls(**np.load(path)) for path in paths)

    def save(self, path: Path) -> None:
        np.savez(path, **vars(self))

    def places(self, samples: Sequence[str]) -> np.ndarray:
        return pd.Index(self.samples).get_indexer(pd.Index(samples))

    def by_sample(self, key: str) -> list[np.ndarray]:
        """One of the arrays that run through all samples, in its parts."""
        return np.split(getattr(self, key), np.cumsum(getattr(self, RAGGED[key]), dtype=int)[:-1])

    def summary(self, samples: Sequence[str], columns: np.ndarray) -> Summary:
        """Of some of the `groups`, under their own names."""
        rows, groups = self.places(samples), self.groups[columns]
        moments = (x[np.ix_(rows, columns)] for x in (self.counts, self.sums, self.squares))
        parents = np.full(len(groups), "")
        return Summary(
            groups, groups, parents, self.markers, self.events[rows], self.measured[rows], *moments
        )
