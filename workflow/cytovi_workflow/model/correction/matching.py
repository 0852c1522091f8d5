"""Fit the curves: find the same cell states in every batch, and match their quantiles.

How many cells a batch has in a state plays no part, so batches may differ in composition. A state
that disagrees with what the batch's other states say is taken for biology, and hardly counts.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy.special import softmax

from cytovi_workflow.core.neighbours import faiss
from cytovi_workflow.model.correction.comparison import Comparison, sum_by
from cytovi_workflow.model.correction.curves import Curves, column_quantiles

LEVELS = np.array([0.03, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.97], dtype=np.float32)
# States and stiffness of each round. Few states are found alike in batches that lie far apart.
ROUNDS = ((8, 3.0), (8, 3.0), (12, 1.0), (12, 1.0), (16, 0.3), (20, 0.3), (24, 0.1), (24, 0.1))
# Fine states cut a continuum, and cannot see a shift along it. This many coarse ones join them.
COARSE = 5
# A round judges its states by stiffer curves first: a flexible one bends to what it should reject.
STIFFENING = (2.5, 2, 1)
CELLS_PER_STATE = 60
# A sample is believed by half in a state where it has this many cells.
HALF_TRUST = 30
# In a marker's range: differences that say nothing, and the multiple of the usual one that does.
SMALL_GAP, OUTLYING = 0.015, 3.0
# A state counts a third where it is this many times as common as in the other batches.
UNEVEN = 4.0
# A single quantile may be this many times as far off as a state's mean.
POINTWISE = 3
# In a marker's range: the bounds of how far other samples may disagree with the anchors, and
# still help. The first rounds go by the anchors alone.
AGREEING, ANCHOR_ROUNDS = (0.045, 0.12), 4
LEAST_BALANCE = 0.3
# A marker's bright states: within this share of its range from the brightest that counts.
BRIGHT, LEAST_BRIGHT_WEIGHT = 0.3, 0.1


def marker_ranges(values: np.ndarray) -> np.ndarray:
    """One that is negative throughout does not count like the rest."""
    spread = np.ptp(column_quantiles(values, (0.01, 0.995)), axis=0)
    return spread.clip(np.median(spread) or 1)


def as_points(values: np.ndarray, ranges: np.ndarray) -> np.ndarray:
    """In each marker's range. A value that is left out for having no signal counts as zero."""
    return np.where(np.isnan(values), 0, values / ranges).astype(np.float32)


def find_states(points: np.ndarray, count: int, seed: int) -> faiss.Kmeans:
    count = max(1, min(count, len(points) // CELLS_PER_STATE))
    means = faiss.Kmeans(points.shape[1], count, niter=10, seed=seed, min_points_per_centroid=1)
    means.train(np.ascontiguousarray(points, dtype=np.float32))
    return means


def believed(squares: np.ndarray) -> np.ndarray:
    """A weight that falls from 1 to 0 as a squared, standardised gap passes 1."""
    return 1 / (1 + np.square(squares))


def _weighted_quantile(values: np.ndarray, weights: np.ndarray, level: float) -> np.ndarray:
    """Along the last axis, as NumPy's `inverted_cdf`, which goes row by row."""
    order = values.argsort()
    reached = np.take_along_axis(weights, order, -1).cumsum(axis=-1, dtype=float)
    place = (reached >= level * reached[..., -1:]).argmax(axis=-1, keepdims=True)
    return np.take_along_axis(values, np.take_along_axis(order, place, -1), -1)[..., 0]


def balance(plan: Comparison, cells: np.ndarray) -> np.ndarray:
    """Samples by states: near 0 where a state is far commoner or rarer than in other batches.

    Such a state holds a population that only one side has, and the other side's stragglers.
    """
    logs = np.log(cells + 1)
    own, size = sum_by(plan.unit_of_sample, logs), np.bincount(plan.unit_of_sample)[:, None]
    whole, everyone = (sum_by(plan.kind_of_unit, x)[plan.kind_of_unit] for x in (own, size))
    theirs = ((whole - own) / (everyone - size).clip(1))[plan.unit_of_sample]
    # The usual ratio is that of the states that both have: a tumour can fill half of all states.
    shared = np.minimum(softmax(logs, axis=1), softmax(theirs, axis=1))
    ratios = logs - theirs
    ratios -= _weighted_quantile(ratios, shared, 0.5)[:, None]
    return np.exp(-((ratios / np.log(UNEVEN)) ** 4))


@dataclass(frozen=True)
class Profiles:
    """Arrays are units by states by levels by markers, with axes of one where they do not vary."""

    quantiles: np.ndarray
    cells: np.ndarray
    worth: np.ndarray
    """In well-filled samples."""

    def beside(self, other: "Profiles", weight: float) -> "Profiles":
        theirs = other.quantiles, other.cells, weight * other.worth
        pairs = zip((self.quantiles, self.cells, self.worth), theirs, strict=True)
        return Profiles(*(np.concatenate(pair, axis=1) for pair in pairs))


def _typical_cells(plan: Comparison, points: np.ndarray, state: np.ndarray) -> np.ndarray:
    """Leave out a sample's cells in a state where they are unlike the rest of its batch's."""
    states = state.max() + 1
    pair, found = pd.factorize(plan.sample * states + state)
    counts = np.bincount(pair)[:, None]
    means = sum_by(pair, points) / counts.astype(np.float32)
    sample, own = np.divmod(found, states)
    peers = pd.DataFrame(means).groupby(plan.group_of_sample[sample] * states + own)
    is_judged = peers[0].transform("size").to_numpy() > 2
    if not is_judged.any():
        return np.ones(len(points), dtype=bool)
    gaps = means - peers.transform("median").to_numpy()
    noise = np.square(points - means[pair]).mean(axis=0) / counts
    usual = np.square(1.5 * np.median(np.abs(gaps), axis=0)).clip(SMALL_GAP**2)
    unlike = (np.square(gaps) / (usual + noise)).max(axis=1) > (1.5 * OUTLYING) ** 2
    return ~(unlike & is_judged)[pair]


def _counts(plan: Comparison, state: np.ndarray, kept: np.ndarray | None = None) -> np.ndarray:
    """Samples by states."""
    states, samples = state.max() + 1, len(plan.unit_of_sample)
    return np.bincount(plan.sample * states + state, kept, samples * states).reshape(-1, states)


def profile(plan: Comparison, values: np.ndarray, state: np.ndarray, kept: np.ndarray) -> Profiles:
    states, units = state.max() + 1, len(plan.group_of_unit)
    key = (plan.unit * states + state)[kept]
    order = np.argsort(key, stable=True)
    sizes = np.bincount(key, minlength=units * states)
    starts, ordered = sizes.cumsum() - sizes, values[np.flatnonzero(kept)[order]].T.copy()
    counts = np.zeros((len(sizes), values.shape[1]), dtype=np.float32)
    used = starts[sizes > 0]
    counts[sizes > 0] = np.add.reduceat(ordered == ordered, used, axis=1, dtype=np.int32).T
    for start, end in pairwise([*used.tolist(), len(key)]):
        ordered[:, start:end].sort()
    places = (starts[:, None, None] + LEVELS[:, None] * counts[:, None]).astype(int)
    quantiles = ordered[np.arange(len(ordered)), places.clip(max=len(key) - 1)]
    per_sample = _counts(plan, state, kept)
    filled = per_sample / (per_sample + HALF_TRUST)
    worth = sum_by(plan.unit_of_sample, filled * balance(plan, per_sample))
    worth = worth.reshape(-1, 1) * (counts > 2)
    shape = (units, states, -1, values.shape[1])
    parts = np.nan_to_num(quantiles), counts.clip(1), worth.astype(np.float32)
    return Profiles(*(part.reshape(shape) for part in parts))


def _profiles(
    plan: Comparison, values: np.ndarray, points: np.ndarray, states: int, seed: int
) -> Profiles:
    state = find_states(points, states, seed).assign(points)[1]
    found = profile(plan, values, state, _typical_cells(plan, points, state))
    if states <= 2 * COARSE:
        return found
    # Inside a coarse state, a population that other batches lack would pass for a shifted one.
    is_shared = balance(plan, _counts(plan, state))[plan.sample, state] > LEAST_BALANCE
    if not is_shared.any():
        return found
    state = find_states(points, COARSE, seed).assign(points)[1]
    coarse = profile(plan, values, state, is_shared & _typical_cells(plan, points, state))
    return found.beside(coarse, 0.5 * states / COARSE)


def consensus(
    plan: Comparison, table: np.ndarray, weight: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each unit, the weighted mean over its kind, and the share that other units have in it."""
    total = sum_by(plan.kind_of_unit, weight)[plan.kind_of_unit] + 1e-9
    mean = sum_by(plan.kind_of_unit, weight * table)[plan.kind_of_unit] / total
    return mean, ((total - 1e-9 - weight) / total).clip(0)


def _agreement(
    plan: Comparison,
    found: Profiles,
    moved: np.ndarray,
    target: np.ndarray,
    others: np.ndarray,
    ranges: np.ndarray,
    encoded: np.ndarray,
) -> np.ndarray:
    """How far each state's gap to the other batches is as small as the rest's."""
    gaps = (moved - target).mean(axis=2, keepdims=True) / ranges / others.clip(0.1)
    noise = 2 * (target / ranges).var(axis=2, keepdims=True) / found.cells
    weight = found.worth * others
    usual = np.zeros(len(gaps), dtype=np.float32)
    for members in pd.Series(plan.group_of_unit).groupby(plan.group_of_unit).indices.values():
        anchors = members[plan.is_anchor[members]]
        judges = anchors if len(anchors) else members
        if weight[judges].any():
            sizes, weights = np.abs(gaps[judges]).ravel(), weight[judges].ravel()
            usual[members] = _weighted_quantile(sizes, weights, 0.6)
    scale = np.square(usual.clip(SMALL_GAP))[:, None, None, None] + noise
    # A marker's positive cells may be of one kind. If none of their states agrees, its gain is off.
    own, theirs = (x.mean(axis=2, keepdims=True) / ranges for x in (moved, target))
    top = np.where(weight > LEAST_BRIGHT_WEIGHT, theirs, -np.inf).max(axis=1, keepdims=True)
    bright = (theirs > top - BRIGHT) & (np.abs(gaps) < 0.6 * np.minimum(own, theirs))
    best = np.where(bright & (weight > LEAST_BRIGHT_WEIGHT), np.square(gaps), np.inf).min(
        1, keepdims=True
    )
    scale = np.maximum(scale, np.where(bright & np.isfinite(best), best / OUTLYING, 0))
    squares = np.square(gaps) / scale
    squares *= (found.worth > 0) / OUTLYING**2
    worst = squares[..., encoded].max(axis=3, keepdims=True)
    # A few odd cells in a state show in its outer quantiles alone.
    each = (
        np.square((moved - target) / ranges / others.clip(0.1))
        / scale
        / (POINTWISE * OUTLYING) ** 2
    )
    return believed(squares) * believed(worst / 2) * believed(each)


def _say(plan: Comparison, found: Profiles, curves: Curves, ranges: np.ndarray) -> np.ndarray:
    """Once the anchors have set the curves: other samples keep a say where they agree with them."""
    moved = curves(found.quantiles, plan.group_of_unit[:, None, None]) / ranges
    target, others = consensus(plan, moved, found.worth)
    squares = np.square((moved - target).mean(axis=2, keepdims=True) / others.clip(0.1))
    squares -= 2 * target.var(axis=2, keepdims=True) / found.cells
    weight = found.worth * others
    typical = (weight * squares).sum(axis=(1, 2)) / (weight.sum(axis=(1, 2)) + 1e-9)
    limit = (12 * np.quantile(typical, 0.75, axis=1, keepdims=True)).clip(*np.square(AGREEING))
    # Against one other sample, it may as well be the anchor's run that is off.
    limit *= np.where(np.bincount(plan.unit_of_sample) > 1, 1, 4)[:, None]
    agrees = np.exp(-np.square(typical.clip(0) / limit))
    return np.where(plan.beside_anchor[:, None], agrees * plan.most_say[:, None], 1)


def fit_curves(
    plan: Comparison,
    values: np.ndarray,
    curves: Curves,
    encoded: np.ndarray,
    shares: np.ndarray,
    stiffness: np.ndarray,
    seed: int,
) -> tuple[Curves, np.ndarray]:
    """`shares` say, per group and marker, whose scales the common one is the average of.

    `stiffness`, per group, multiplies the penalty on bending.
    """
    group, cells = plan.group_of_unit[:, None, None], curves.locate(values, plan.group)
    say = np.where(plan.beside_anchor, 0, 1)[:, None]
    for index, (states, bending) in enumerate(ROUNDS):
        moved = curves.at(cells)
        ranges = marker_ranges(moved)
        points = as_points(moved, ranges)[:, encoded]
        if not index:
            points = roughly_aligned(plan, points)
        if index == ANCHOR_ROUNDS and plan.beside_anchor.any():
            say = _say(plan, _profiles(plan, values, points, COARSE, seed), curves, ranges)
        found = _profiles(plan, values, points, states, seed + index)
        # A zero stays where it is, so it says nothing of the curve.
        free = ~curves.counted[group] | (found.quantiles > 0)
        trust, places = np.ones_like(found.worth), curves.locate(found.quantiles, group)
        for again, power in enumerate(STIFFENING):
            moved = curves.at(places)
            typical = trust.mean(axis=2, keepdims=True)
            target, others = consensus(plan, moved, found.worth * (typical + 0.01))
            if again or index > 1:
                trust = _agreement(plan, found, moved, target, others, ranges, encoded)
            weight = found.worth * say[:, None, None].astype(np.float32) * others * trust * free
            curves = curves.fitted(places, target, weight, bending * stiffness**power)
        curves = curves.centred(shares)
    return curves, say


def roughly_aligned(plan: Comparison, points: np.ndarray) -> np.ndarray:
    """Each batch's range on everyone's, for the first states only."""
    ends = np.array([column_quantiles(points[rows], (0.05, 0.99)) for rows in plan.members])
    spans = np.ptp(ends, axis=1).clip(1e-6)
    gains = (spans.mean(axis=0) / spans).clip(0.5, 2)
    return (points - ends[plan.group, 0]) * gains[plan.group]
