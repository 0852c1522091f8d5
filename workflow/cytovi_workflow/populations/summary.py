"""Counts and sums per sample and group of cells: all that the tests need of the events."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse


def membership(codes: np.ndarray, count: int) -> sparse.csr_array:
    """Groups by items, with 1 where an item is in a group. Code -1 is in none."""
    items = np.flatnonzero(codes >= 0)
    return sparse.csr_array((np.ones(len(items)), (codes[items], items)), (count, len(codes)))


@dataclass
class Summary:
    """Sums, unlike medians, add up over a donor's files and over merged clusters."""

    groups: np.ndarray
    names: np.ndarray
    """Per group, a name to read."""
    parents: np.ndarray
    """Per group, its population one level up; empty at the top."""
    markers: np.ndarray
    events: np.ndarray
    """Per sample: all its events, also those in no group."""
    measured: np.ndarray
    """Samples by markers."""
    counts: np.ndarray
    """Samples by groups."""
    sums: np.ndarray
    """Samples by groups by markers."""
    squares: np.ndarray

    @classmethod
    def empty(
        cls,
        samples: int,
        groups: Sequence[str],
        markers: Sequence[str],
        names: Sequence[str] | None = None,
        parents: Sequence[str] | None = None,
    ) -> Self:
        shape = (samples, len(groups), len(markers))
        return cls(
            groups=np.array(groups, str),
            names=np.array(groups if names is None else names, str),
            parents=np.array([""] * len(groups) if parents is None else parents, str),
            markers=np.array(markers, str),
            events=np.zeros(samples),
            measured=np.zeros((samples, len(markers)), bool),
            counts=np.zeros(shape[:2]),
            sums=np.zeros(shape),
            squares=np.zeros(shape),
        )

    def add(self, sample: int, codes: np.ndarray, values: np.ndarray) -> None:
        """Add some of a sample's events. `codes` index `groups`."""
        members = membership(codes, len(self.groups))
        values = (np.nan_to_num(values) if np.isnan(values).any() else values).astype(float)
        self.events[sample] += len(codes)
        self.counts[sample] += members.sum(axis=1)
        self.sums[sample] += members @ values
        self.squares[sample] += members @ np.square(values, out=values)

    def include(self, other: Self) -> None:
        """Add the sums of further events of the same samples."""
        for moment in ("events", "counts", "sums", "squares"):
            getattr(self, moment)[:] += getattr(other, moment)

    def parent_level(self, their_parents: Mapping[str, str]) -> Self:
        """The groups added up into their parents, in the order that those first appear."""
        codes, groups = pd.factorize(self.parents)
        members = membership(codes, len(groups)).toarray()
        return replace(
            self,
            groups=groups.astype(str),
            names=groups.astype(str),
            parents=np.array([their_parents.get(group, "") for group in groups], str),
            counts=self.counts @ members.T,
            sums=members @ self.sums,
            squares=members @ self.squares,
        )

    def save(self, path: Path) -> None:
        np.savez(path, **vars(self))

    @classmethod
    def load(cls, path: Path) -> Self:
        with np.load(path) as arrays:
            return cls(**arrays)
