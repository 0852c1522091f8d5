"""Subsamples that are balanced over samples and keep rare cells."""

import numpy as np

from cytovi_workflow.core.neighbours import k_means

MOST_CENTRES = 64
CELLS_PER_CENTRE = 40
RARE_SHARE = 0.04
CELLS_PER_LABEL = 20


def even_cap(sizes: np.ndarray, total: int) -> int:
    """The largest cap per sample within the total. Small samples leave their share to others."""
    ordered = np.sort(sizes)
    caps = (total - np.cumsum(ordered) + ordered) // np.arange(len(ordered), 0, -1)
    return int(max(1, caps.max()))


def uniform_rows(count: int, cap: int, rng: np.random.Generator) -> np.ndarray:
    return np.arange(count) if count <= cap else np.sort(rng.choice(count, cap, replace=False))


def marker_units(values: np.ndarray) -> np.ndarray:
    """Each marker's range. One that is negative throughout does not count like the rest."""
    spread = np.ptp(np.quantile(values, [0.001, 0.999], axis=0), axis=0)
    return spread.clip(np.median(spread) or 1).astype(np.float32)


class Typical:
    """Where most cells lie. Cells far from there are in rare states."""

    def __init__(self, points: np.ndarray, seed: int) -> None:
        count = max(1, min(MOST_CENTRES, len(points) // CELLS_PER_CENTRE))
        self._centres = k_means(points, count, 10, seed)

    def distance(self, points: np.ndarray) -> np.ndarray:
        """Squared, to the nearest centre."""
        closeness = self._centres @ points.T
        closeness -= np.square(self._centres).sum(axis=1, keepdims=True) / 2
        return np.einsum("cm,cm->c", points, points) - 2 * closeness.max(axis=0)


def rare_rows(
    drawn: np.ndarray, distance: np.ndarray, label_codes: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Rows to add to a uniform draw: the least typical cells, and some of every label."""
    count = min(len(distance), int(np.ceil(RARE_SHARE * len(drawn))))
    rows = [np.argpartition(-distance, count - 1)[:count]]
    for code in np.unique(label_codes[label_codes >= 0]):
        if (lacking := CELLS_PER_LABEL - np.sum(label_codes[drawn] == code)) > 0:
            members = np.setdiff1d(np.flatnonzero(label_codes == code), drawn)
            rows.append(members[uniform_rows(len(members), lacking, rng)])
    return np.setdiff1d(np.concatenate(rows), drawn)
