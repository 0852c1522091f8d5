"""Calibration beads: finding them, and evening out the sensitivity that they show."""

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.ingest.channels import Channel
from cytovi_workflow.ingest.cleaning.signals import spread, thinned
from cytovi_workflow.ingest.cleaning.stability import elapsed
from cytovi_workflow.ingest.record import BeadTrace, Normalisation

STANDARDS: dict[str, dict[int, float]] = {
    "EQ4": {140: 2570, 151: 2120, 153: 2660, 165: 2560, 175: 2610},
    "EQ6": dict.fromkeys([89, 115, 140, 159, 175, 209], 2500),
    "beta": dict.fromkeys([139, 141, 159, 169, 175], 2500),
}
"""A bead's counts by mass at the level 1. Those of EQ4 are what the vendor's software gives."""
CERIUM = 140
LEAST_COUNTS = 50
MOST_FOREIGN = 0.25
"""A bead's counts in all other antibodies and in DNA, over those in its own metals."""
MOST_UNEVEN = 0.2
"""The spread, between beads, of a metal's log share. Cells vary several times as much."""
FEWEST_BEADS, FEWEST_TO_REMOVE, SHORTEST_STRETCH = 20, 8, 8
HIGHEST_DEGREE = 4
TRACE_POINTS, BEADS_A_POINT = 30, 50


class Beads(NamedTuple):
    rows: np.ndarray
    logs: np.ndarray
    """Of each bead's level: the geometric mean of its metals, over the standard's."""


def _has_spare_cerium(metals: Sequence[Channel]) -> bool:
    return any(channel.mass == CERIUM and channel.role != "marker" for channel in metals)


def kinds(channels: Sequence[Channel]) -> Iterator[tuple[str, list[Channel]]]:
    """The kinds of beads that a file could show, and their channels."""
    by_mass = {channel.mass: channel for channel in channels}
    for kind, masses in STANDARDS.items():
        metals = [by_mass[mass] for mass in masses if mass in by_mass]
        if len(metals) >= (2 if _has_spare_cerium(metals) else len(masses) - 1):
            yield kind, metals


def single_beads(values: np.ndarray, channels: Sequence[Channel], kind: str) -> Beads:
    """Events bright in all of a bead's metals, in the usual proportions, and in little else."""
    metals = sorted(dict(kinds(channels))[kind], key=lambda channel: channel.mass != CERIUM)
    own = [channel.column for channel in metals]
    rows = np.flatnonzero(values[:, own[0]] > LEAST_COUNTS)
    for column in own[1:]:
        rows = rows[values[rows, column] > LEAST_COUNTS]
    if not len(rows):
        return Beads(rows, np.zeros(0))
    foreign = [c.column for c in channels if c.role in ("marker", "dna") and c.column not in own]
    events = values[rows]
    total = events[:, own].sum(1)
    is_bead = np.isfinite(total) & (events[:, foreign].sum(1) < MOST_FOREIGN * total)
    if not _has_spare_cerium(metals):  # Then antibodies alone could light a cell up like a bead.
        for column in (channel.column for channel in channels if channel.role == "dna"):
            is_bead &= events[:, column] <= np.nanquantile(thinned(values)[:, column], 0.75) / 4
    logs = np.log(events[is_bead][:, own] / [STANDARDS[kind][c.mass or 0] for c in metals])
    levels = logs.mean(1)
    shares = logs - levels[:, None]
    if not len(logs) or spread(shares).max() > MOST_UNEVEN:
        return Beads(rows[:0], levels[:0])
    is_even = np.abs(shares - np.median(shares, 0)).max(1) < 3 * MOST_UNEVEN
    return Beads(rows[is_bead][is_even], levels[is_even])


def bead_likeness(
    values: np.ndarray, channels: Sequence[Channel], plan: Normalisation
) -> np.ndarray | None:
    """Each event's weakest bead metal, over the least that a bead has, alone or with a cell."""
    possible, bounds = dict(kinds(channels)), {}
    for kind, metals in possible.items():
        if len(rows := single_beads(values, channels, kind).rows) >= FEWEST_TO_REMOVE:
            weakest = np.median(values[rows][:, [channel.column for channel in metals]].min(1))
        elif kind == plan.beads and plan.level:  # A pool's single beads are in no sample.
            weakest = plan.level * min(STANDARDS[kind].values())
        else:
            continue
        bounds[kind] = max(weakest / (4 if _has_spare_cerium(metals) else 2), LEAST_COUNTS)
    if not bounds:  # A gate on DNA leaves the beads that came with a cell. Cerium gives them away.
        with_cerium = [kind for kind in possible if CERIUM in (c.mass for c in possible[kind])]
        seen = {kind: min(len(possible[kind]), 4) for kind in with_cerium}
        bounds = {kind: 2 * LEAST_COUNTS for kind in seen if seen[kind] == max(seen.values())}
    signals = [
        reduce(np.minimum, (values[:, channel.column] for channel in possible[kind])) / bound
        for kind, bound in bounds.items()
    ]
    # Without other sign of beads, a handful of such events may as well be cells.
    signals = [own for own in signals if plan.beads or np.sum(own > 1) >= FEWEST_TO_REMOVE]
    return np.nan_to_num(reduce(np.maximum, signals), posinf=0, neginf=0) if signals else None


def _unexplained(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The squared error of a straight line through the first point, the first two, and so on."""
    x, n = x - x[0], np.arange(1, len(x) + 1)
    sx, sy, xx, xy, yy = np.cumsum([x, y, x * x, x * y, y * y], axis=1)
    return yy - sy**2 / n - (xy - sx * sy / n) ** 2 / np.maximum(xx - sx**2 / n, 1e-18)


def _curve(x: np.ndarray, y: np.ndarray, noise: float) -> tuple[np.ndarray, float]:
    """The simplest polynomial that the points call for, at each of them, and its squared error."""
    scaled = 2 * (x - x[0]) / (np.ptp(x) or 1) - 1
    terms = min(HIGHEST_DEGREE + 1, len(np.unique(x)), len(x) // SHORTEST_STRETCH + 1)
    basis = np.linalg.qr(np.vander(scaled, terms, increasing=True))[0]
    weights = y @ basis
    used = int(np.argmax(np.cumsum(weights**2 - (2 * noise) ** 2))) + 1
    fitted = basis[:, :used] @ weights[:used]
    return fitted, float(np.sum((y - fitted) ** 2) + max(used - 2, 0) * (2 * noise) ** 2)


def _stretches(x: np.ndarray, y: np.ndarray, noise: float) -> Iterator[np.ndarray]:
    """A curve for each stretch. It is cut where two straight lines fit better beyond chance."""
    penalty, pending = 3.5 * np.log(len(x)) * noise**2, [slice(0, len(x))]
    while pending:
        part = pending.pop()
        fitted, error = _curve(x[part], y[part], noise)
        left, right = _unexplained(x[part], y[part]), _unexplained(x[part][::-1], y[part][::-1])
        errors = (left[:-1] + right[-2::-1])[SHORTEST_STRETCH - 1 : 1 - SHORTEST_STRETCH]
        # Noise alone leaves this much, give or take a few times the root of the beads' number.
        is_poor = error > (len(fitted) + 3 * np.sqrt(len(fitted))) * noise**2
        if len(errors) and (left[-1] if is_poor else error) - errors.min() > penalty:
            cut = part.start + SHORTEST_STRETCH + int(errors.argmin())
            pending += [slice(cut, part.stop), slice(part.start, cut)]
        else:
            yield fitted


def _steady(logs: np.ndarray) -> np.ndarray:
    """Which beads are as bright as their neighbours in time, unlike pairs and fragments."""
    off = logs - np.median(sliding_window_view(np.pad(logs, 7, "reflect"), 15), axis=1)
    return np.abs(off) <= max(4 * spread(off), 0.1)


def sensitivity(times: np.ndarray, logs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Times, and a curve through the beads' log levels at them, which follows drifts and jumps.

    It is flat wherever the beads show no more than their own scatter.
    """
    order = thinned(np.argsort(times, kind="stable"))
    order = order[_steady(logs[order])]
    x, y = times[order], logs[order].astype(float)
    noise = max(np.diff(y).std() / np.sqrt(2), 0.01)
    return x, np.concatenate(list(_stretches(x, y, noise)))


def clock(values: np.ndarray, channels: Sequence[Channel]) -> np.ndarray:
    """Each event's place in the run, from 0 to 1."""
    for channel in (channel for channel in channels if channel.role == "time"):
        time = elapsed(np.nan_to_num(values[:, channel.column], posinf=0, neginf=0), 1)[0]
        if time.max() > 0:
            return time / time.max()
    return np.linspace(0, 1, len(values))


def _trace(times: np.ndarray, before: np.ndarray, after: np.ndarray) -> BeadTrace:
    parts = np.array_split(np.argsort(times), np.clip(len(times) // BEADS_A_POINT, 2, TRACE_POINTS))
    time, *levels = (
        [round(float(np.median(own[part])), 4) for part in parts]
        for own in (times, np.exp(before), np.exp(after))
    )
    return BeadTrace(beads=len(times), time=time, before=levels[0], after=levels[1])


def normalise(
    values: np.ndarray, channels: Sequence[Channel], plan: Normalisation
) -> BeadTrace | None:
    """Scale every mass channel, in place, by one factor that changes with time."""
    if not plan.beads and plan.gain == 1:
        return None
    trace, gain = None, np.full(len(values), plan.gain, np.float32)
    if plan.beads and len((beads := single_beads(values, channels, plan.beads)).rows) > 1:
        time = clock(values, channels)
        if plan.level:
            curve = sensitivity(time[beads.rows], beads.logs)
            gain[:] = plan.level / np.exp(np.interp(time, *curve))
        after = beads.logs + np.log(gain[beads.rows])
        trace = _trace(time[beads.rows], beads.logs, after)
    elif plan.level:
        raise WorkflowError("Its beads are too uneven to go by. Set `transform.normalise: false`.")
    is_mass = np.array([channel.mass is not None for channel in channels])
    if plan.level or plan.gain != 1:
        np.multiply(values, gain[:, None], out=values, where=is_mass)
    return trace
