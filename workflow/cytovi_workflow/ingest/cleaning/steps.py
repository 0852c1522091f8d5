"""The automatic steps. Each finds its channels in a file, and does nothing without them."""

import re
from collections.abc import Sequence

import numpy as np

from cytovi_workflow.ingest.channels import Channel
from cytovi_workflow.ingest.cleaning import ion_clouds, saturation, stability, viability
from cytovi_workflow.ingest.cleaning.cleaner import FORWARD, SIDE, Cleaner
from cytovi_workflow.ingest.cleaning.debris import ANOTHER_TYPE, Scatter
from cytovi_workflow.ingest.cleaning.pulses import pulse_excess
from cytovi_workflow.ingest.cleaning.rules import Rules
from cytovi_workflow.ingest.cleaning.signals import quantile, thinned
from cytovi_workflow.ingest.mass.beads import bead_likeness
from cytovi_workflow.ingest.plan import PlannedFile

MOST_UNSTABLE = 0.4
VIABILITY_COFACTOR_CYTOF = 10
LARGEST_TRANSFORMED = 16
GAUSSIAN = re.compile("center|offset|width|residual", re.IGNORECASE)


def off_scale(values: np.ndarray, file: PlannedFile) -> dict[int, np.ndarray]:
    """By a marker's column, the rows at the top of its range, in values not yet compensated."""
    ceilings = file.source.ceilings if file.plan.is_fluorescence else {}
    own = {c.column: ceilings[c.column] for c in file.antibodies if c.column in ceilings}
    return saturation.off_scale(values, own) if own else {}


def find_saturated(values: np.ndarray, file: PlannedFile, rules: Rules) -> np.ndarray:
    markers = {channel.column: channel for channel in file.antibodies}
    removed = np.zeros(len(values), bool)
    found = off_scale(values, file)
    for column, rows in found.items():
        others = [other for other in markers if other != column]
        if markers[column].detector not in rules.off_scale:
            removed[rows] |= saturation.are_strays(values, rows, column, others)
        if len(rows) >= saturation.POPULATION_SHARE * len(values):
            file.notes.append(
                f"{markers[column].name} is off scale in over {saturation.POPULATION_SHARE:.0%} "
                "of events. They were kept, with the highest value that the detector reads."
            )
    if found:  # No cell type is off scale in most markers at once, but a clump of dye is.
        rows, counts = np.unique(np.concatenate(list(found.values())), return_counts=True)
        removed[rows[counts > max(3, len(markers) / 2)]] = True
    return removed


def unstable(cleaner: Cleaner, rules: Rules) -> None:
    file = cleaner.file
    for channel in file.with_role("time")[:1]:
        clock, runs = stability.elapsed(cleaner.column(channel), file.source.time_step)
        columns = [c.column for c in file.markers + file.with_role("scatter")]
        removed, is_judged = np.zeros(len(clock), bool), False
        for run in runs:
            found = stability.unstable(clock[run], cleaner.values, cleaner.rows[run], columns)
            if found is not None:
                removed[run], is_judged = found, True
        if not is_judged:
            return
        if removed.mean() > MOST_UNSTABLE:
            file.notes.append(
                f"Over {MOST_UNSTABLE:.0%} of the run differs from the rest, so no part could "
                "be called the stable one, and all was kept. A gate on time can choose."
            )
            removed[:] = False
        cleaner.remove("unstable", removed, clock / clock.max(), "share of the run's time", (0, 1))


def beads(cleaner: Cleaner, rules: Rules) -> None:
    file = cleaner.file
    if not cleaner.is_raw:
        return
    if file.technology != "cytof":
        for channel in file.with_role("bead")[:1]:
            signal = np.arcsinh(cleaner.column(channel) / file.default_cofactor)
            _, bound = viability.live_and_bound(signal, least_share=0.15)
            cleaner.remove("beads", signal > bound, signal, "bead dye, arcsinh", (-2, 8))
        return
    if (
        signal := bead_likeness(cleaner.values, file.channels, file.plan.normalisation)
    ) is not None:
        signal = np.arcsinh(10 * signal[cleaner.rows])
        axis = "weakest bead metal, arcsinh of tenths of the bound"
        cleaner.remove("beads", signal > np.arcsinh(10), signal, axis, (0, 6))


def dna(cleaner: Cleaner, rules: Rules) -> None:
    channels = cleaner.file.with_role("dna")
    if cleaner.file.technology == "cytof" and cleaner.is_raw and channels:
        signal, bound = ion_clouds.dna_deficit(np.sum([*map(cleaner.column, channels)], axis=0))
        cleaner.remove("no DNA", signal < bound, signal, "log DNA over the typical cell's", (-6, 2))


def linear_scatter(cleaner: Cleaner, direction: re.Pattern[str]) -> np.ndarray | None:
    """Files with transformed markers often keep their scatter as it was measured."""
    channel = cleaner.scatter(direction)
    if channel is None:
        return None
    values = cleaner.column(channel)
    return values if quantile(thinned(values), 0.99) > LARGEST_TRANSFORMED else None


def smallest_cells(cleaner: Cleaner) -> tuple[Scatter, float] | None:
    if (forward := linear_scatter(cleaner, FORWARD)) is None:
        return None
    scatter = Scatter(forward, linear_scatter(cleaner, SIDE))
    stained, smallest = cleaner.stained(thinned(cleaner.rows)), None
    # Dead cells shrink, and bind antibodies. But the dye may be a nuclear stain, with none "alive".
    for channel in (cleaner.file.with_role("viability") + cleaner.file.with_role("dna"))[:1]:
        signal = thinned(dye_signal(cleaner, channel, ()))
        is_alive = signal <= viability.live_and_bound(signal)[1]
        smallest = scatter.smallest_cells(stained & is_alive[:, None])
    if smallest is None:
        smallest = scatter.smallest_cells(stained)
    return None if smallest is None else (scatter, smallest)


def debris(cleaner: Cleaner, rules: Rules) -> None:
    if (found := smallest_cells(cleaner)) is None:
        return
    scatter, smallest = found
    if rules.smallest_cells is not None and smallest > rules.smallest_cells + ANOTHER_TYPE:
        smallest = rules.smallest_cells
    removed = scatter.too_small(smallest)
    sizes = scatter.sizes - smallest
    # Small cells that are too few for a peak of their own are still clearly stained.
    doubtful = np.flatnonzero(removed & (sizes > np.log2(1 / 3)))
    if len(doubtful) and not removed.all():
        levels = cleaner.bright_levels(cleaner.rows[~removed])
        removed[doubtful] = ~(cleaner.stains(cleaner.rows[doubtful]) > levels).any(1)
    axis = "log2 forward scatter over that of the smallest cells"
    cleaner.remove("debris", removed, sizes, axis, (-5, 3))


def doublets(cleaner: Cleaner, rules: Rules) -> None:
    if cleaner.file.technology != "cytof":
        _wide_pulses(cleaner)
    elif cleaner.is_raw:
        _fused_ion_clouds(cleaner)


def _wide_pulses(cleaner: Cleaner) -> None:
    ceilings = cleaner.file.source.ceilings
    pulses = {c.pulse: c for c in cleaner.file.channels if c.is_scatter}
    for detector, _ in sorted(pulses, key=lambda pulse: "fs" not in pulse[0]):
        area, height, width = (pulses.get((detector, feature)) for feature in "AHW")
        parts = [channel for channel in (area, height, width) if channel][:2]
        if len(parts) < 2:
            continue
        first, second = map(cleaner.column, parts)
        if quantile(thinned(first), 0.99) <= LARGEST_TRANSFORMED:
            continue
        if area and height:
            excess, bound = pulse_excess(first, second)
        elif area:
            excess, bound = pulse_excess(first, first / np.maximum(second, 1e-6))
        else:
            excess, bound = pulse_excess(first * second, first)
        # A pulse that is cut off at the top looks wide.
        if height and height.column in ceilings:
            excess[cleaner.column(height) >= 0.97 * ceilings[height.column][0]] = 0
        axis = "log pulse width over that of singlets as high"
        cleaner.remove("doublets", excess > bound, excess, axis, (-0.4, 1))
        return


def _fused_ion_clouds(cleaner: Cleaner) -> None:
    file = cleaner.file
    gaussian = [channel for channel in file.channels if GAUSSIAN.fullmatch(channel.detector)]
    kinds = file.with_role("dna"), file.with_role("length"), gaussian, file.antibodies
    columns = ion_clouds.Columns(*([channel.column for channel in kind] for kind in kinds))
    # A file without these has been through somebody's gates, and has lost the best evidence.
    if columns.dna or columns.length:
        model = ion_clouds.DoubletModel(cleaner.values, cleaner.rows, columns)
        odds = model.log_odds(cleaner.rows)
        cleaner.remove("doublets", odds > model.bound, odds, "log odds of a doublet", (-14, 6))


def dye_signal(cleaner: Cleaner, channel: Channel, spilling: Sequence[str]) -> np.ndarray:
    """A viability dye in arcsinh units, less what live cells show in its detector."""
    file, dye = cleaner.file, cleaner.column(channel)
    if not cleaner.is_raw and quantile(thinned(dye), 0.999) < LARGEST_TRANSFORMED:
        return dye
    sample = thinned(np.arange(len(dye)))
    for number, marker in enumerate(file.antibodies):
        if marker.detector in spilling:
            source = cleaner.column(marker)
            bright = sample[cleaner.stained(cleaner.rows[sample])[:, number]]
            slope = viability.spill_slope(dye[bright], source[bright])
            dye = viability.without_spill(dye, slope * source)
    forward, side = linear_scatter(cleaner, FORWARD), linear_scatter(cleaner, SIDE)
    if forward is not None and side is not None:
        dye = dye / viability.background(forward, side)
    default = VIABILITY_COFACTOR_CYTOF if file.technology == "cytof" else file.default_cofactor
    return np.arcsinh(dye / (channel.cofactor or default))


def dead(cleaner: Cleaner, rules: Rules) -> None:
    cleaner.file.notes.extend(rules.doubts)
    gap = viability.FAINT_GAP if rules.is_faint else viability.DEAD_GAP
    depth = viability.ANY_VALLEY if rules.is_blurred else viability.CLEAR_VALLEY
    for channel in cleaner.file.channels:
        if channel.detector == rules.dye:
            signal = dye_signal(cleaner, channel, rules.spill_into_dye)
            live, bound = viability.live_and_bound(signal, gap, depth)
            cleaner.remove("dead", signal > bound, signal, "dye, arcsinh", (-2, 8)).live = live


IN_ORDER = [unstable, beads, dna, debris, doublets, dead]
"""Each is named as its switch under `cleaning`."""
