"""Which cells of different batches are compared with each other.

A *kind* is a set of samples that should look alike in every batch: the runs of one anchor, or the
samples of one condition. A *unit* is one kind in one batch.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy.sparse import csc_array

from cytovi_workflow.cohort.model_sample import CONDITION_CODE, DONOR_CODE
from cytovi_workflow.core import keys
from cytovi_workflow.core.sampling import even_cap
from cytovi_workflow.sheets.levels import MISSING

MOST_CELLS, MOST_VALUES = 60_000, 1_500_000
FEWEST_PER_BATCH = 1500
# Conditions are told apart if this share of the samples is in batches that hold several.
MIXED_SHARE = 1 / 3
ANCHOR_WORTH = 2
FEWEST_IN_ANCHOR = 100


def _text(obs: pd.DataFrame, column: str) -> pd.Series:
    if column not in obs:
        return pd.Series("", obs.index)
    codes, levels = pd.factorize(obs[column])
    text = [str(level).strip().casefold() for level in levels]
    # The last is for missing values.
    names = np.array([*("" if x in MISSING else x for x in text), ""], dtype=object)
    return pd.Series(names[codes], obs.index)


def conditions(obs: pd.DataFrame) -> pd.Series:
    return _text(obs, keys.CONDITION if keys.CONDITION in obs else CONDITION_CODE)


def _kinds(samples: pd.DataFrame, group: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each sample's kind, and whether it is an anchor that links batches."""
    anchor = _text(samples, keys.ANCHOR)
    condition = conditions(samples)
    batch = pd.Series(group, samples.index)
    is_anchor = (anchor != "") & (batch.groupby(anchor).transform("nunique") > 1)
    # A condition of one batch links none. Conditions that never share a batch are not told apart
    # either: their chance differences would be kept while all others shrank, and look significant.
    condition = condition.where(batch.groupby(condition).transform("nunique") > 1, "")
    mixed = condition[~is_anchor].groupby(batch).transform("nunique") > 1
    if not mixed.mean() >= MIXED_SHARE or _text(samples, keys.BATCH).nunique() == 1:
        condition[:] = ""
    names = ("anchor " + anchor).where(is_anchor, "condition " + condition)
    return pd.factorize(names)[0], is_anchor.to_numpy()


def _support(samples: pd.DataFrame, group: np.ndarray, is_anchor: np.ndarray) -> np.ndarray:
    donor = _text(samples, keys.DONOR if keys.DONOR in samples else DONOR_CODE)
    by_batch = donor.groupby(_text(samples, keys.BATCH))
    is_lone = ((donor != "") & (by_batch.transform("nunique") == 1)).groupby(group).all()
    return np.where(is_lone, 1, np.bincount(group)) + ANCHOR_WORTH * np.bincount(group, is_anchor)


@dataclass(frozen=True)
class Comparison:
    rows: np.ndarray
    """The cells that are used."""
    sample: np.ndarray
    """Of each of those cells."""
    unit_of_sample: np.ndarray
    group_of_unit: np.ndarray
    kind_of_unit: np.ndarray
    is_anchor: np.ndarray
    """Of each unit."""
    support: np.ndarray
    """Per group, its samples. Those of a single donor count once, and an anchor as several."""

    @classmethod
    def of(cls, obs: pd.DataFrame, groups: np.ndarray, markers: int, seed: int) -> Self:
        names = pd.factorize(obs[keys.SAMPLE])[0] if keys.SAMPLE in obs else 0 * groups
        _, first, sample = np.unique(
            groups * (names.max() + 2) + names, return_index=True, return_inverse=True
        )
        samples = obs.iloc[first].reset_index(drop=True)
        samples[keys.ANCHOR] = _text(samples, keys.ANCHOR).where(
            np.bincount(sample) >= FEWEST_IN_ANCHOR, ""
        )
        kind, is_anchor = _kinds(samples, groups[first])
        units, unit = np.unique(np.c_[groups[first], kind, is_anchor], axis=0, return_inverse=True)
        typical = ~obs[keys.TOP_UP].to_numpy() if keys.TOP_UP in obs else np.ones(len(obs), bool)
        order = np.random.default_rng(seed).permutation(np.flatnonzero(typical))
        total = max(
            min(MOST_CELLS, MOST_VALUES // max(1, markers)), FEWEST_PER_BATCH * (groups.max() + 1)
        )
        place = pd.Series(order).groupby(sample[order]).cumcount().to_numpy()
        rows = np.sort(order[place < even_cap(np.bincount(sample[order]), total)])
        support = _support(samples, groups[first], is_anchor)
        return cls(rows, sample[rows], unit, units[:, 0], units[:, 1], units[:, 2] > 0, support)

    @classmethod
    def of_two(cls, first: int, samples: np.ndarray) -> Self:
        """`first` cells of one group, then those of another with a code for each one's sample."""
        sample = np.r_[np.zeros(first, dtype=int), 1 + samples]
        unit, both = np.arange(sample.max() + 1).clip(max=1), np.arange(2)
        return cls(np.arange(len(sample)), sample, unit, both, 0 * both, both < 0, np.ones(2))

    @cached_property
    def unit(self) -> np.ndarray:
        return self.unit_of_sample[self.sample]

    @cached_property
    def group(self) -> np.ndarray:
        return self.group_of_unit[self.unit]

    @property
    def group_of_sample(self) -> np.ndarray:
        return self.group_of_unit[self.unit_of_sample]

    def _in_group(self, chosen: np.ndarray) -> np.ndarray:
        """Per unit, the samples of its group that are in `chosen` units."""
        sizes = np.bincount(self.unit_of_sample) * chosen
        return np.bincount(self.group_of_unit, sizes)[self.group_of_unit]

    @property
    def beside_anchor(self) -> np.ndarray:
        """The units that are no anchor, in a group that has one."""
        return ~self.is_anchor & (self._in_group(self.is_anchor) > 0)

    @property
    def most_say(self) -> np.ndarray:
        """For those: the weight at which they together count as much as the anchors, at most 1."""
        return (self._in_group(self.is_anchor) / self._in_group(~self.is_anchor).clip(1)).clip(
            max=1
        )

    @cached_property
    def members(self) -> list[np.ndarray]:
        """Each group's cells, as indices into `rows`."""
        return [np.flatnonzero(self.group == code) for code in range(self.group_of_unit.max() + 1)]


def sum_by(codes: np.ndarray, table: np.ndarray) -> np.ndarray:
    """Sums over the first axis, for each code from 0 to the largest."""
    ones, starts = np.ones(len(codes), dtype=table.dtype), np.arange(len(codes) + 1)
    members = csc_array((ones, codes, starts), shape=(codes.max() + 1, len(codes)))
    return (members @ table.reshape(len(codes), -1)).reshape(-1, *table.shape[1:])
