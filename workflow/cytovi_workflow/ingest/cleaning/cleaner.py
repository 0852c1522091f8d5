"""Which events of a sample are still in, and an account of each step that removed some."""

import re
from functools import cached_property

import numpy as np

from cytovi_workflow.ingest.channels import Channel
from cytovi_workflow.ingest.cleaning.signals import bright_levels, finite, quantile, thinned
from cytovi_workflow.ingest.plan import PlannedFile
from cytovi_workflow.ingest.record import Histogram, Loss, Step

HISTOGRAM_BINS = 80
LEAST_BRIGHT_COUNTS = 10
FORWARD = re.compile(r"fs|forward", re.IGNORECASE)
SIDE = re.compile(r"(?<!lightlo)ss|side", re.IGNORECASE)


class Cleaner:
    """`values` are the compensated, untransformed events of `file`, or a sample of them."""

    def __init__(self, values: np.ndarray, file: PlannedFile) -> None:
        self.values, self.file = values, file
        self.rows = np.arange(len(values))
        self.steps: list[Step] = []
        self._columns: dict[int, np.ndarray] = {}

    @property
    def is_raw(self) -> bool:
        antibodies = self.file.antibodies
        return 2 * sum(channel.is_raw for channel in antibodies) >= len(antibodies)

    def column(self, channel: Channel) -> np.ndarray:
        if channel.column not in self._columns:
            self._columns[channel.column] = finite(self.values[:, channel.column].copy(), 0)
        return self._columns[channel.column].take(self.rows)

    def scatter(self, direction: re.Pattern[str]) -> Channel | None:
        """The area where there is one, and linear rather than logarithmic."""
        found = [c for c in self.file.channels if c.is_scatter and direction.search(c.detector)]
        return min(
            (channel for channel in found if channel.pulse[1] != "W"),
            key=lambda c: ("log" in c.detector.lower(), c.pulse[1] != "A", len(c.detector)),
            default=None,
        )

    def stains(self, rows: np.ndarray) -> np.ndarray:
        """The antibodies' values, on a roughly linear scale even if the file's is not."""
        antibodies = self.file.antibodies
        values = self.values.take(rows, 0).take([channel.column for channel in antibodies], 1)
        finite(values)
        if any(transformed := [not channel.is_raw for channel in antibodies]):
            values[:, transformed] = 5 * np.sinh(values[:, transformed].clip(-16, 16))
        return values

    def bright_levels(self, rows: np.ndarray) -> np.ndarray:
        levels = bright_levels(self.stains(thinned(rows)[::2]))
        return np.maximum(levels, LEAST_BRIGHT_COUNTS * (self.file.technology == "cytof"))

    @cached_property
    def _bright_levels(self) -> np.ndarray:
        levels = self.bright_levels(np.arange(len(self.values)))
        # Rounded down, so that the comparison is the same in single precision.
        single = levels.astype(self.values.dtype)
        return np.where(single > levels, np.nextafter(single, -np.inf), single)

    def stained(self, rows: np.ndarray) -> np.ndarray:
        """Events by antibodies: whether it is clearly positive."""
        return self.stains(rows) > self._bright_levels

    @cached_property
    def _sample(self) -> tuple[np.ndarray, np.ndarray]:
        rows = thinned(np.arange(len(self.values)))
        return rows, self.stained(rows).astype(np.float32)

    def _losses(self, removed: np.ndarray) -> dict[str, Loss]:
        sample, stained = self._sample
        fate = np.zeros(len(self.values), np.int8)
        fate[self.rows] = 1 + removed.view(np.int8)
        is_in, gone = fate[sample] > 0, fate[sample] > 1
        events, lost = (np.array([is_in, gone], np.float32) @ stained).astype(int).tolist()
        all_events, all_lost = int(is_in.sum()), int(gone.sum())
        return {
            channel.name: Loss(
                events=events[n],
                removed=lost[n],
                other_events=all_events - events[n],
                others_removed=all_lost - lost[n],
            )
            for n, channel in enumerate(self.file.antibodies)
        }

    def remove(
        self,
        name: str,
        removed: np.ndarray,
        signal: np.ndarray | None = None,
        axis: str = "",
        limits: tuple[float, float] | None = None,
    ) -> Step:
        """`removed` and the `signal` that decided it have a value per event still in."""
        step = Step(name=name, events_in=len(removed), events_out=np.count_nonzero(~removed))
        if len(removed):
            if signal is None:
                signal, axis, limits = self.rows / len(self.values), "position in the file", (0, 1)
            low, high = limits or quantile(thinned(signal), [0.001, 0.999])
            position = (signal - low) * (HISTOGRAM_BINS / ((high - low) or 1))
            bins = position.clip(0, HISTOGRAM_BINS - 1).astype(np.intp)
            every, lost = (np.bincount(b, minlength=HISTOGRAM_BINS) for b in (bins, bins[removed]))
            stay, gone = (every - lost).tolist(), lost.tolist()
            step.histogram = Histogram(axis=axis, low=low, high=high, kept=stay, removed=gone)
            step.by_marker = self._losses(removed)
        self.rows = self.rows[~removed]
        self.steps.append(step)
        return step

    def keep_only(self, name: str, wanted: np.ndarray) -> None:
        """`wanted` has a value per event of the file."""
        self.remove(name, ~wanted[self.rows])
