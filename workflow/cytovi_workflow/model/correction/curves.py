"""A rising curve per batch and marker, and its fit to pairs of values."""

from dataclasses import dataclass, fields, replace
from typing import NamedTuple, Self

import numpy as np

KNOTS = 17
ENDS = (0.001, 0.999)
# No curve merges values, or makes signal out of background.
SLOPES = (0.05, 4.0)
LEVELLING = 0.3
STRETCHING, MOVING, INERTIA = 0.003, 1e-4, 1e-4


class Places(NamedTuple):
    """Values among the knots, which stay where they are while curves are fitted."""

    knot: np.ndarray
    """The flat index of the knot below each value."""
    way: np.ndarray
    """From there to the next knot."""
    straight: np.ndarray
    """The values times their gain."""


@dataclass(frozen=True)
class Curves:
    """Straight between evenly spaced knots. Arrays are groups by markers."""

    gain: np.ndarray
    """The slope beyond the knots: 1, but for technologies on different scales."""
    start: np.ndarray
    step: np.ndarray
    moves: np.ndarray
    """What is added to `gain` times the value, at each knot."""
    counted: np.ndarray
    """One column. In counts, zeros stay zeros, and nothing else becomes one."""

    @classmethod
    def straight(cls, parts: list[np.ndarray], gain: np.ndarray, counted: np.ndarray) -> Self:
        """`parts` are each group's values."""
        low, high = np.nan_to_num([column_quantiles(x, ENDS) for x in parts]).transpose(1, 0, 2)
        low = np.where(counted, 0, low)
        least = 0.1 * ((high - low) * gain).max(axis=0, initial=1e-3) / gain
        step = np.maximum(high - low, least) / (KNOTS - 1)
        gain, low, step = (x.astype(np.float32) for x in (gain, low, step))
        return cls(gain, low, step, np.zeros((*low.shape, KNOTS), dtype=np.float32), counted)

    @classmethod
    def median(cls, fits: list[Self]) -> Self:
        """Of several fits with the same knots."""
        return fits[0].with_levels(np.median([fit.levels for fit in fits], axis=0))

    @property
    def knots(self) -> np.ndarray:
        return self.start[..., None] + self.step[..., None] * np.arange(KNOTS, dtype=np.float32)

    @property
    def levels(self) -> np.ndarray:
        """Where the knots go."""
        return self.knots * self.gain[..., None] + self.moves

    def locate(self, values: np.ndarray, group: np.ndarray | int) -> Places:
        """`values` end in markers. `group` is one code, or broadcasts over the other axes."""
        along = (values - self.start[group]) / self.step[group]
        along.clip(0, KNOTS - 1.001, out=along)
        np.copyto(along, 0, where=np.isnan(along))
        below, markers = np.floor(along), self.start.shape[1]
        index = below.astype(np.intp)
        index += (np.asarray(group)[..., None] * markers + np.arange(markers)) * KNOTS
        return Places(index, along - below, values * self.gain[group])

    def at(self, places: Places) -> np.ndarray:
        found = np.diff(self.moves, append=np.float32(0)).ravel()[places.knot] * places.way
        found += self.moves.ravel()[places.knot]
        return np.add(found, places.straight, out=found)

    def __call__(self, values: np.ndarray, group: np.ndarray | int) -> np.ndarray:
        return self.at(self.locate(values, group))

    def of_group(self, group: int) -> Self:
        """As group 0, at a cost that does not grow with the number of groups."""
        return type(self)(*(getattr(self, x.name)[group : group + 1] for x in fields(self)))

    def with_levels(self, levels: np.ndarray) -> Self:
        """The nearest allowed curves: slopes are bounded, outwards from zero or from the middle."""
        run = (self.step * self.gain)[..., None]
        bounded = levels.copy()
        bounded[..., 0] *= ~self.counted
        for knot in range(1, KNOTS):
            least, most = (bounded[..., knot - 1] + slope * run[..., 0] for slope in SLOPES)
            bounded[..., knot] = levels[..., knot].clip(least, most)
        moves = bounded - self.knots * self.gain[..., None]
        return replace(self, moves=moves.astype(np.float32))

    def fitted(
        self, source: Places, target: np.ndarray, weight: np.ndarray, bending: np.ndarray
    ) -> Self:
        """Weighted least squares, with a penalty on `bending`. Without weight, nothing changes."""

        def total(terms: np.ndarray) -> np.ndarray:
            """Per piece of a curve, at its lower knot."""
            sums = np.bincount(source.knot.ravel(), terms.ravel(), self.moves.size)
            return sums.reshape(self.moves.shape)

        def above(sums: np.ndarray) -> np.ndarray:
            return np.roll(sums, 1, axis=-1)

        upper, wanted = weight * source.way, target - source.straight
        whole, once, twice = total(weight), total(upper), total(upper * source.way)
        pull, upper_pull = total(weight * wanted), total(upper * wanted)
        knot = np.arange(KNOTS)
        first, second = (np.diff(np.eye(KNOTS), order, axis=0) for order in (1, 2))
        # Relative to the evidence, so that stiffness does not depend on the number of states.
        near = whole - once + above(once)
        evidence = near.mean(axis=-1, keepdims=True)
        # Where there is none, a curve runs level instead of carrying on with its last slope.
        empty = 1 / (1 + np.square(10 * (near[..., 1:] + near[..., :-1]) / (evidence + 1e-9)))
        stretching = STRETCHING + LEVELLING * np.reshape(bending, (-1, 1, 1)) * empty
        stretching = evidence * stretching
        normal = (evidence * np.reshape(bending, (-1, 1, 1)))[..., None] * (second.T @ second)
        diagonal = whole - 2 * once + twice + above(twice) + stretching @ np.abs(first)
        normal[..., knot, knot] += diagonal + evidence * MOVING + INERTIA
        beside = (once - twice)[..., :-1] - stretching
        normal[..., knot[:-1], knot[1:]] += beside
        normal[..., knot[1:], knot[:-1]] += beside
        normal[..., 0, 0] += 1e9 * self.counted
        right = pull - upper_pull + above(upper_pull) + INERTIA * self.moves
        moves = np.linalg.solve(normal, right[..., None])[..., 0]
        return self.with_levels(self.knots * self.gain[..., None] + moves)

    def centred(self, shares: np.ndarray) -> Self:
        """The same alignment, on the scale that is the average of the groups', by `shares`."""
        levels, raw = self.levels, self.knots * self.gain[..., None]
        for marker, share in enumerate(shares.T):
            own, found = levels[:, marker], np.flatnonzero(share)
            grid = np.unique(np.append(np.linspace(own.min(), own.max(), 4 * KNOTS), 0))
            back = [np.interp(grid, own[g], raw[g, marker] - own[g]) for g in found]
            own += np.interp(own, grid, _midmean(np.array(back), share[found]))
        return self.with_levels(levels)


def _midmean(table: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weighted mean of each column's middle half, so that one odd batch sets no scale."""
    order = table.argsort(axis=0)
    reached = (weights[order].cumsum(axis=0) / weights.sum()).clip(0.25, 0.75)
    return 2 * (np.diff(reached, axis=0, prepend=0.25) * np.sort(table, axis=0)).sum(axis=0)


def column_quantiles(values: np.ndarray, levels: tuple[float, ...]) -> np.ndarray:
    """Levels by columns, of the values that are not NaN. Far faster than `np.nanquantile`."""
    counts = (~np.isnan(values)).sum(axis=0)
    places = (np.array(levels)[:, None] * (counts - 1)).round().astype(int)
    return np.take_along_axis(np.sort(values, axis=0), places, axis=0)
