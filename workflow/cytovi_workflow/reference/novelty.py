"""How unlike a reference's cells new cells are."""

import numpy as np

from cytovi_workflow.core.neighbours import NeighbourIndex
from cytovi_workflow.reference.atlas import NEIGHBOURS, Atlas

FELLOWS, SMOOTHING_ROUNDS = 15, 5
# A cell is novel all by itself at this many times the distance that makes a population so.
LONE_CELL = 2
# A dense population is novel at this many times the distance between its own cells.
APART = 2.0


def novelty(atlas: Atlas, values: np.ndarray, seed: int) -> np.ndarray:
    """The distance from the reference of a cell, once it is averaged with its nearest fellows.

    That draws a straggler of a known type further in; the cells of a new type stay where they are.
    """
    points = atlas.points(values)
    distances, fellows = NeighbourIndex(points, seed).search(points, FELLOWS)
    spacing = distances[fellows[:, 1:], 1 : NEIGHBOURS + 1].mean(axis=(1, 2)) / atlas.limit
    for _ in range(SMOOTHING_ROUNDS):
        points = points[fellows].mean(axis=1)
    # Averaging also removed the noise that the reference's own distances have.
    shared = np.hypot(atlas.distance(points * atlas.units), atlas.typical_distance)
    # The reference's limit allows for its sparse outskirts, which a tumour does not need.
    shared /= np.minimum(APART * spacing.clip(atlas.typical_distance), 1)
    return np.maximum(shared, atlas.distance(values) / LONE_CELL).astype(np.float32)
