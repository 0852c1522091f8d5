"""Small overlapping regions of the latent space, in which every sample's cells are counted."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from cytovi_workflow.core.neighbours import faiss, k_means

MOST = 2000
"""A fixed number of regions keeps the cost linear; a population of 0.5% still spans ten."""
FEWEST_CELLS = 15
OVERLAP = 12


@dataclass
class Neighbourhoods:
    """They depend on no comparison, and on no scale of the latent: only on who is near whom."""

    centres: np.ndarray
    of_cell: np.ndarray
    """Per cell, the neighbourhoods it is in, nearest first."""
    counts: np.ndarray
    """Samples by neighbourhoods. An event is shared equally between those it is in."""
    core_counts: np.ndarray
    """The same with each event in its nearest neighbourhood only."""

    @classmethod
    def around(cls, latent: np.ndarray, samples: int, seed: int) -> Self:
        """With no events counted yet."""
        count = int(np.clip(len(latent) // FEWEST_CELLS, 1, MOST))
        latent = np.ascontiguousarray(latent, np.float32)
        centres = k_means(latent, count, 4, seed, points_per_centre=30)
        overlap = min(OVERLAP, -(-count // 50))
        of_cell = faiss.knn(latent, centres, overlap)[1].astype(np.int32)
        return cls(centres, of_cell, np.zeros((samples, count)), np.zeros((samples, count)))

    @classmethod
    def of_cells(cls, latent: np.ndarray, sample: np.ndarray, samples: int, seed: int) -> Self:
        """With the cells themselves as the events. `sample` is a cell's row in the sheet."""
        regions = cls.around(latent, samples, seed)
        for row in range(samples):
            regions.add(row, np.flatnonzero(sample == row))
        return regions

    def add(self, sample: int, cells: np.ndarray, events: np.ndarray | int = 1) -> None:
        """Count some of a sample's events, as rows of cells that each stand for `events`."""
        regions, count = self.of_cell[cells], len(self.centres)
        overlap, weights = regions.shape[1], np.ones(len(cells)) * events
        self.counts[sample] += (
            np.bincount(regions.ravel(), weights.repeat(overlap), count) / overlap
        )
        self.core_counts[sample] += np.bincount(regions[:, 0], weights, count)

    def save(self, path: Path) -> None:
        np.savez(path, **vars(self))

    @classmethod
    def load(cls, path: Path) -> Self:
        with np.load(path) as arrays:
            return cls(**arrays)
