"""Which sample of a pool each event belongs to.

As in Zunder et al. 2015, an event's brightest barcode channels spell its code. Its separation is
the log of the dimmest of them over the brightest of the rest. Two cells of different samples light
more channels than a code has, so their separation is near 0.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cytovi_workflow.core.errors import WorkflowError, some
from cytovi_workflow.ingest.channels import Channel
from cytovi_workflow.ingest.cleaning.signals import spread, thinned
from cytovi_workflow.ingest.record import Barcode, Pool
from cytovi_workflow.ingest.request import Request
from cytovi_workflow.sheets.barcodes import Key, read_key

IN_KEY = "in the barcode key"
BLOCK = 1 << 15
NOISE_COUNTS = 3
"""Added to every channel, so that a few stray ions do not spell a code."""
LOWEST_CUTOFF, USUAL_CUTOFF, SPREADS = np.log(3), np.log(20), 2.5
SECOND_CELL = np.log(0.1)
"""The least, beside a typical stain, that a channel outside the code must show of another cell."""
FEWEST_FOR_OWN_CUTOFF = 50
WIDEST, BINS = 8, 40
LEAST_ASSIGNED = 0.1


@dataclass
class Debarcoded:
    key: Key
    codes: np.ndarray
    """Of each event: its row in the key, or -1 where it is unassigned."""
    pool: Pool

    def rows(self, name: str) -> np.ndarray:
        return np.flatnonzero(self.codes == list(self.key.codes).index(name))


def barcode_channels(channels: Sequence[Channel], key: Key) -> list[Channel]:
    by_mass = {channel.mass: channel for channel in reversed(channels)}
    if lacking := [str(mass) for mass in key.masses if mass not in by_mass]:
        raise WorkflowError(
            f"The barcode key uses the mass {some(lacking, 10)}, which the file lacks. If the file "
            "is no pool, leave its cell blank in a `barcode` column of the sample sheet."
        )
    return [by_mass[mass] for mass in key.masses]


def set_roles(channels: Sequence[Channel], key: Key) -> None:
    for channel in barcode_channels(channels, key):
        channel.role, channel.reason = "barcode", IN_KEY


def _spelt(logs: np.ndarray, table: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each event's code, its separation, and its brightest channel outside the code.

    In `logs`, channels by events, a typical stain is at 0.
    """
    ordered = np.sort(logs, axis=0)[::-1]
    # The ends serve codes with no metal, and with every one.
    ordered = np.concatenate([np.zeros_like(logs[:1]), ordered, np.full_like(logs[:1], -4)])
    sizes = np.unique(table.sum(1))
    size = sizes[(ordered[sizes] - ordered[sizes + 1]).argmax(0)]
    dimmest, next_one = np.take_along_axis(ordered, np.array([size, size + 1]), 0)
    bits = 1 << np.arange(len(logs))
    index = np.full(1 << len(logs), -1, np.int16)
    index[table @ bits] = np.arange(len(table))
    codes, separation = index[bits @ (logs > next_one)], dimmest - next_one
    # A wider gap among its bright channels means that the event has fewer than a code.
    return codes, np.where(ordered[1] - dimmest > separation, 0, separation.clip(0)), next_one


def _logs(counts: np.ndarray) -> np.ndarray:
    return np.log(np.fmax(counts.T, 0, order="C").clip(max=1e9) + NOISE_COUNTS)


def _levels(logs: np.ndarray, table: np.ndarray) -> np.ndarray:
    """Each channel's typical stain. One that only absent samples use takes the others'."""
    levels = np.quantile(logs, 0.99, axis=1)
    levels = np.maximum(levels, levels.max() - np.log(10))
    for _ in range(3):
        codes, separation, _ = _spelt(logs - levels[:, None], table)
        is_stained = table[codes].T & (codes >= 0) & (separation > LOWEST_CUTOFF)
        if not (is_seen := is_stained.sum(1) >= 10).any():
            break
        stains = zip(logs[is_seen], is_stained[is_seen], strict=True)
        levels[is_seen] = [np.median(own[stained]) for own, stained in stains]
        levels[~is_seen] = np.median(levels[is_seen])
    return levels[:, None]


def _cutoff(separation: np.ndarray) -> float:
    """Halfway to the single cells' peak, or twentyfold, unless that would cut into the peak."""
    clear = thinned(separation[separation > LOWEST_CUTOFF])
    if not len(clear):
        return USUAL_CUTOFF
    peak = np.median(clear)
    return float(max(min(peak - SPREADS * spread(clear), USUAL_CUTOFF), peak / 2, LOWEST_CUTOFF))


def debarcode(values: np.ndarray, channels: Sequence[Channel], key: Key) -> Debarcoded:
    columns = [channel.column for channel in barcode_channels(channels, key)]
    names, table = list(key.codes), np.array(list(key.codes.values()))
    levels = _levels(_logs(thinned(values)[:, columns]), table).astype(np.float32)
    blocks = (values[start : start + BLOCK, columns] for start in range(0, len(values), BLOCK))
    spelt = [_spelt(_logs(block) - levels, table) for block in blocks]
    codes, separation, outside = map(np.concatenate, zip(*spelt, strict=True))
    overall, found = _cutoff(separation[codes >= 0]), []
    for number, name in enumerate(names):
        rows = np.flatnonzero(codes == number)
        own = separation[rows]
        # An absent sample has only stray events, which must not set their own cut-off.
        is_peak = np.sum(own > overall) >= FEWEST_FOR_OWN_CUTOFF
        cutoff = _cutoff(own) if is_peak else overall
        is_kept = own >= cutoff
        if is_peak:  # A large cell can be well separated from the small one that came with it.
            usual = thinned(outside[rows[is_kept]])
            is_kept &= outside[rows] <= max(np.median(usual) + SPREADS * spread(usual), SECOND_CELL)
        codes[rows[~is_kept]] = -1
        counts = np.histogram(own.clip(max=WIDEST), BINS, (0, WIDEST))[0].tolist()
        events = int(is_kept.sum())
        found.append(Barcode(name=name, cutoff=cutoff, events=events, separations=counts))
    return Debarcoded(key, codes, Pool(events=len(values), barcodes=found))


def check_pool(preview: np.ndarray, channels: Sequence[Channel], request: Request) -> str:
    """Give the key's channels their role, and return the key's name for the sample."""
    key = read_key(request.barcodes or "")
    set_roles(channels, key)
    if (name := key.find(request.barcode)) is None:
        raise WorkflowError(
            f"'{request.barcode}' is not in the barcode key, which has {some(key.codes)}. Give "
            "each sample of a pool a row in the sample sheet, with the key's name for it as its "
            "`sample` or in a `barcode` column."
        )
    if (share := np.mean(debarcode(preview, channels, key).codes >= 0)) < LEAST_ASSIGNED:
        raise WorkflowError(
            f"Only {share:.0%} of the events carry a barcode of the key. Is it this pool's key, "
            "and does the file hold raw counts?"
        )
    return name
