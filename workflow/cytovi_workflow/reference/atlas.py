"""A reference's cells, and how far other cells lie from them."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from cytovi_workflow.core.neighbours import NeighbourIndex
from cytovi_workflow.core.sampling import marker_units
from cytovi_workflow.reference.description import CELLS, DESCRIPTION, Description

NEIGHBOURS = 5
FAMILIAR_SHARE = 0.992
# In typical distances. Debris among the labelled cells would otherwise stretch the limit.
LARGEST_LIMIT = 3
CALIBRATING_CELLS = 10_000


@dataclass(frozen=True)
class Atlas:
    """Cells are in random order."""

    description: Description
    latent: np.ndarray
    values: np.ndarray
    """The encoded markers, corrected."""
    umap: np.ndarray
    clusters: np.ndarray
    """Index into the description's clusters."""
    labels: np.ndarray
    """Index into the description's labels, or -1."""

    def save(self, folder: Path) -> None:
        (folder / DESCRIPTION).write_text(self.description.model_dump_json(indent=1), "utf-8")
        arrays = {
            name: getattr(self, name) for name in ("latent", "values", "umap", "clusters", "labels")
        }
        np.savez(folder / CELLS, allow_pickle=False, **arrays)

    @classmethod
    def load(cls, folder: Path) -> Self:
        description = Description.read(folder)
        with np.load(folder / CELLS, allow_pickle=False) as arrays:
            return cls(description, **arrays)

    @property
    def named_labels(self) -> pd.Series:
        return pd.Series(pd.Categorical.from_codes(self.labels, self.description.labels))

    @cached_property
    def units(self) -> np.ndarray:
        return marker_units(self.values)

    @cached_property
    def _floor(self) -> np.ndarray:
        # How far below zero a value lies comes from compensation, not from the cell.
        return np.quantile(self.values, 0.05, axis=0).clip(max=0)

    def points(self, values: np.ndarray) -> np.ndarray:
        """Encoded markers as distances are taken on them."""
        return np.maximum(values, self._floor) / self.units

    @cached_property
    def _index(self) -> NeighbourIndex:
        return NeighbourIndex(self.points(self.values[self.labels >= 0]))

    @cached_property
    def _own_distances(self) -> np.ndarray:
        points = self.points(self.values[self.labels >= 0][:CALIBRATING_CELLS])
        return self._index.search(points, NEIGHBOURS + 1)[0][:, 1:].mean(axis=1)

    @cached_property
    def limit(self) -> float:
        typical, far = np.quantile(self._own_distances, [0.5, FAMILIAR_SHARE])
        return float(min(far, LARGEST_LIMIT * typical) or far)

    def distance(self, values: np.ndarray) -> np.ndarray:
        """From the nearest labelled cells: 1 is what nearly all of those stay within themselves.

        It is taken on the markers, as the encoder never learnt to keep an unseen type apart.
        """
        distances = self._index.search(self.points(values), NEIGHBOURS)[0].mean(axis=1)
        return distances / self.limit

    @property
    def typical_distance(self) -> float:
        """The median `distance` of the reference's own cells."""
        return float(np.median(self._own_distances)) / self.limit
