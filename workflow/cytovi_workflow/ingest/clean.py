"""Remove events step by step, counting and summarising each step."""

from collections.abc import Iterator

import numpy as np

from cytovi_workflow.config.cleaning import Cleaning
from cytovi_workflow.ingest import transforms
from cytovi_workflow.ingest.channels import SCATTER, Channel, find_channel
from cytovi_workflow.ingest.cleaning import stability, thresholds
from cytovi_workflow.ingest.cleaning.rules import Rules
from cytovi_workflow.ingest.plan import PlannedFile
from cytovi_workflow.ingest.record import Histogram, Step

BLOCK = 1 << 14
HISTOGRAM_BINS = 80
MOST_SATURATED = 0.1
MOST_UNSTABLE = 0.4
BEAD_COUNTS = 100
VIABILITY_COFACTOR_CYTOF = 20


def _blocks(values: np.ndarray) -> Iterator[np.ndarray]:
    return (values[start : start + BLOCK] for start in range(0, len(values), BLOCK))


def find_saturated(values: np.ndarray, plan: PlannedFile) -> np.ndarray:
    """Events at the top of a marker's range. Compensation hides them, so this comes before it."""
    saturated = np.zeros(len(values), bool)
    if plan.technology == "cytof":
        return saturated
    largest = np.max([b.max(0, initial=0, where=np.isfinite(b)) for b in _blocks(values)], axis=0)
    for channel in plan.markers:
        low, high = plan.source.ceilings.get(channel.column, (np.inf, np.inf))
        # Values above the range show that it is not the instrument's.
        if not low <= largest[channel.column] <= high:
            continue
        at_top = values[:, channel.column] >= low
        if at_top.mean() <= MOST_SATURATED:
            saturated |= at_top
        else:
            plan.notes.append(
                f"{channel.name} is off scale in over {MOST_SATURATED:.0%} of events. "
                "They were kept, because removing them would remove a population."
            )
    return saturated


class Cleaner:
    """Holds which events of a compensated sample are still in."""

    def __init__(self, values: np.ndarray, plan: PlannedFile) -> None:
        self.values, self.plan = values, plan
        self.rows = np.arange(len(values))
        self.steps: list[Step] = []

    def column(self, channel: Channel) -> np.ndarray:
        return np.nan_to_num(self.values[self.rows, channel.column], posinf=0, neginf=0)

    def remove(
        self,
        name: str,
        removed: np.ndarray,
        signal: np.ndarray | None = None,
        axis: str = "",
        limits: tuple[float, float] | None = None,
    ) -> None:
        """`removed` and the `signal` that decided it have a value per event still in."""
        histogram = None
        if len(removed):
            if signal is None:
                signal, axis, limits = self.rows / len(self.values), "position in the file", (0, 1)
            low, high = limits or np.quantile(thresholds.thinned(signal), [0.001, 0.999])
            position = (signal - low) * (HISTOGRAM_BINS / ((high - low) or 1))
            bins = position.clip(0, HISTOGRAM_BINS - 1).astype(np.intp)
            gone, stay = (
                np.bincount(bins[part], minlength=HISTOGRAM_BINS).tolist()
                for part in (removed, ~removed)
            )
            histogram = Histogram(axis=axis, low=low, high=high, kept=stay, removed=gone)
        self.rows = self.rows[~removed]
        self.steps.append(
            Step(name=name, events_in=len(removed), events_out=len(self.rows), histogram=histogram)
        )

    def keep_only(self, name: str, wanted: np.ndarray) -> None:
        """`wanted` has a value per event of the file."""
        self.remove(name, ~wanted[self.rows])

    def run(self, settings: Cleaning, saturated: np.ndarray | None) -> None:
        columns = [channel.column for channel in self.plan.markers]
        finite = [np.isfinite(block)[:, columns].all(1) for block in _blocks(self.values)]
        self.keep_only("non-finite", np.concatenate(finite))
        if saturated is not None and self.plan.source.ceilings and self.plan.technology != "cytof":
            self.keep_only("saturated", ~saturated)
        # The rules after the first assume the instrument's scale.
        is_raw = all(channel.is_raw for channel in self.plan.antibodies)
        for name in ["unstable", "beads", "dna", "doublets", "dead"] if is_raw else ["unstable"]:
            if settings.runs(name) and len(self.rows) >= thresholds.FEWEST_EVENTS:
                getattr(self, name)()
        for gate in settings.gates:
            channel = find_channel(self.plan.channels, gate.channel)
            raw = self.column(channel)
            shown = transforms.apply(raw, channel.transform)
            signal = shown if gate.transformed else raw
            low = -np.inf if gate.min is None else gate.min
            high = np.inf if gate.max is None else gate.max
            axis = f"{gate.channel}, transformed as the markers are"
            self.remove(f"gate on {gate.channel}", (signal < low) | (signal > high), shown, axis)

    def unstable(self) -> None:
        for channel in self.plan.with_role("time")[:1]:
            clock = stability.elapsed(self.column(channel))
            columns = [c.column for c in self.plan.markers + self.plan.with_role("scatter")]
            removed = stability.unstable(clock, self.values, self.rows, columns)
            if removed is None:
                return
            if removed.mean() > MOST_UNSTABLE:
                self.plan.notes.append(
                    f"Over {MOST_UNSTABLE:.0%} of the run differs from the rest, so no part could "
                    "be called the stable one, and all was kept. A gate on time can choose."
                )
                removed[:] = False
            self.remove("unstable", removed, clock / clock.max(), "share of the run's time", (0, 1))

    def beads(self) -> None:
        if self.plan.technology != "cytof":
            self._remove_bright("beads", self.plan.with_role("bead"))
            return
        by_mass = {channel.mass: channel for channel in self.plan.channels}
        if 140 not in by_mass:
            return
        # All EQ beads hold cerium and lutetium. Where cerium tags an antibody, ask for more.
        masses = [140, 151, 153, 165, 175] if by_mass[140].role == "marker" else [140, 175]
        signals = [self.column(by_mass[mass]) for mass in masses if mass in by_mass]
        if len(signals) >= len(masses) - 1:
            weakest = np.min(signals, axis=0)
            axis = "weakest bead metal, arcsinh(x / 5)"
            self.remove("beads", weakest > BEAD_COUNTS, np.arcsinh(weakest / 5), axis, (0, 8))

    def _dna(self) -> tuple[np.ndarray, float] | None:
        channels = self.plan.with_role("dna")
        if self.plan.technology != "cytof" or not channels:
            return None
        return thresholds.relative_to_cells(np.sum([self.column(c) for c in channels], axis=0))

    def dna(self) -> None:
        if found := self._dna():
            dna, spread = found
            debris = dna < -max(np.log(3), min(4 * spread, np.log(8)))
            self.remove("no DNA", debris, dna, "log DNA over the typical cell's", (-6, 2))

    def doublets(self) -> None:
        if self.plan.technology == "cytof":
            self._fused_ion_clouds()
            return
        pulses = {c.pulse: c for c in self.plan.channels if SCATTER.search(c.detector)}
        for detector, _ in sorted(pulses, key=lambda pulse: "fs" not in pulse[0]):
            area, height, width = (pulses.get((detector, feature)) for feature in "AHW")
            parts = [channel for channel in (area, height, width) if channel][:2]
            if len(parts) < 2:
                continue
            first, second = map(self.column, parts)
            if area and height:
                excess, bound = thresholds.pulse_excess(first, second)
            elif area:
                excess, bound = thresholds.pulse_excess(first, first / np.maximum(second, 1e-6))
            else:
                excess, bound = thresholds.pulse_excess(first * second, first)
            # A pulse that is cut off at the top looks wide.
            if height and height.column in self.plan.source.ceilings:
                excess[
                    self.column(height) >= 0.97 * self.plan.source.ceilings[height.column][0]
                ] = 0
            axis = "log pulse width over that of singlets as high"
            self.remove("doublets", excess > bound, excess, axis, (-0.4, 1))
            return

    def _fused_ion_clouds(self) -> None:
        lengths = self.plan.with_role("length")
        length = thresholds.relative_to_cells(self.column(lengths[0])) if lengths else None
        if not (found := self._dna() or length):
            return
        signal, spread = found
        removed = signal > max(np.log(1.6), 3.5 * spread)
        if length:
            removed |= (length[0] > max(np.log(1.5), 3 * length[1])) & (signal > np.log(1.4))
        axis = "log DNA, or event length, over the typical cell's"
        self.remove("doublets", removed, signal, axis, (-1.5, 2))

    def dead(self) -> None:
        self._remove_bright("dead", self.plan.with_role("viability"))

    def _remove_bright(self, name: str, channels: list[Channel]) -> None:
        for channel in channels[:1]:
            is_cytof = self.plan.technology == "cytof"
            default = VIABILITY_COFACTOR_CYTOF if is_cytof else self.plan.default_cofactor
            signal = np.arcsinh(self.column(channel) / (channel.cofactor or default))
            bound = thresholds.bright_bound(signal)
            self.remove(name, signal > bound, signal, "dye, arcsinh", (-2, 8))


def clean(values: np.ndarray, plan: PlannedFile, settings: Cleaning, rules: Rules) -> Cleaner:
    """Compensate a file's decoded values in place, and run the cleaning steps on them."""
    saturated = find_saturated(values, plan) if settings.runs("saturated") else None
    if plan.compensator:
        plan.compensator.apply(values)
    cleaner = Cleaner(values, plan)
    cleaner.run(settings, saturated)
    return cleaner
