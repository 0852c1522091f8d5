"""The self-organising map that cyCombine and CytoNorm cluster with."""

import numpy as np

PASSES = 10
RATES = (0.05, 0.01)
CHUNK = 32


def _nearest(points: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    return np.argmin((nodes**2).sum(axis=1) - 2 * points @ nodes.T, axis=1)


def nearest_node(points: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    parts = np.array_split(points, 1 + len(points) // 50_000)
    return np.concatenate([_nearest(part, nodes) for part in parts])


def som_nodes(points: np.ndarray, seed: int) -> np.ndarray:
    """Each point's node on cyCombine's 8 x 8 map."""
    return nearest_node(points, train_som(points, seed, 8))


def train_som(points: np.ndarray, seed: int, side: int) -> np.ndarray:
    """The nodes of a square map, trained on the default schedule of R's kohonen.

    Points are presented 32 at a time, not singly: a node that m of them pull on moves towards
    their mean as far as m single updates would take it.
    """
    random = np.random.default_rng(seed)
    grid = np.indices((side, side)).reshape(2, -1).T
    apart = np.abs(grid[:, None] - grid).max(axis=2)
    first_radius = np.quantile(apart, 2 / 3)
    nodes = points[random.choice(len(points), len(grid), replace=len(points) < len(grid))]
    for progress in np.linspace(0, 1, PASSES * len(points) // CHUNK, endpoint=False):
        chunk = points[random.integers(len(points), size=CHUNK)]
        pulled = apart[:, _nearest(chunk, nodes)] <= first_radius * (1 - progress)
        pulls = pulled.sum(axis=1, keepdims=True)
        rate = RATES[0] + (RATES[1] - RATES[0]) * progress
        nodes += (1 - (1 - rate) ** pulls) * (pulled @ chunk / np.maximum(pulls, 1) - nodes)
    return nodes
