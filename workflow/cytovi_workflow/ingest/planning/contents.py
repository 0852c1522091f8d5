"""Channels that a name makes markers, but whose values show that they measure nothing."""

import re
from collections.abc import Mapping

import numpy as np

from cytovi_workflow.core.errors import some
from cytovi_workflow.core.markers import marker_key
from cytovi_workflow.ingest.channels import BY_SHEET, Channel
from cytovi_workflow.ingest.plan import PlannedFile, SamplePlan
from cytovi_workflow.ingest.roles import DUMP

FEWEST_EVENTS = 200
EVENTS_TO_CONFIRM = 1 << 16
PLACEHOLDER = re.compile(r"legend ?(?:screen)?|lyoplate|exploratory|screen|variable", re.IGNORECASE)
SCREENED = "another antibody in each file"
CONSTANT = "the same value in every event"


def _is_constant(values: np.ndarray) -> np.ndarray:
    return np.fmax.reduce(values) == np.fmin.reduce(values)


def _leave_out(channel: Channel, reason: str) -> None:
    channel.role, channel.reason = "ignore", reason


def leave_out_empty(file: PlannedFile) -> None:
    source, values = file.source, np.asfortranarray(file.source.preview)
    is_empty = np.isnan(values).all(0)
    for channel in file.markers:
        if is_empty[channel.column]:
            _leave_out(channel, "it holds no values")
        elif channel.reason == DUMP:
            file.notes.append(
                f"'{channel.name}' holds {DUMP}, so it is a marker and removes no cell. The role "
                "`viability` in the marker sheet removes every cell that is bright in it."
            )
    if len(values) < FEWEST_EVENTS:
        return
    markers = [channel for channel in file.markers if channel.reason != BY_SHEET]
    is_constant = _is_constant(values)
    flat = [channel for channel in markers if is_constant[channel.column]]
    if flat:  # A rare antigen on a silent background may lie elsewhere.
        is_constant &= _is_constant(source.read(0, min(source.n_events, EVENTS_TO_CONFIRM)))
    if len(flat) == len(file.markers):
        file.notes.append("Every marker has the same value in every event.")
        return
    counts_rows = (values[1:] > values[:-1]).all(0) & (values == values.round()).all(0)
    first: dict[bytes, Channel] = {}
    for channel in markers:
        original = first.setdefault(values[:, channel.column].tobytes(), channel)
        if is_constant[channel.column]:
            _leave_out(channel, CONSTANT)
        elif counts_rows[channel.column]:
            _leave_out(channel, "it numbers the events")
        elif original is not channel and len(set(values[:, channel.column])) > FEWEST_EVENTS / 2:
            _leave_out(channel, f"a copy of {original.detector}")


def name_constant_markers(plans: Mapping[str, SamplePlan]) -> None:
    """Where other files measure a marker that is constant in one, it is imputed there."""
    measured = {marker_key(channel.name) for plan in plans.values() for channel in plan.markers}
    for plan in plans.values():
        flat = [channel for channel in plan.channels if channel.reason == CONSTANT]
        if failed := [channel for channel in flat if marker_key(channel.name) in measured]:
            for channel in failed:
                channel.role = "unusable"
            plan.notes.append(
                f"{some((channel.name for channel in failed), 12)}: {CONSTANT}, unlike in other "
                "files, so taken as not measured here."
            )


def keep_screened_apart(plans: Mapping[str, SamplePlan]) -> None:
    """A screen reads each well's antibody on one channel, under a placeholder's name."""
    for name, plan in plans.items():
        for channel in plan.markers:
            if name and PLACEHOLDER.fullmatch(channel.name):
                plan.notes.append(
                    f"'{channel.name}' was taken for {SCREENED}. To name them, put them in a "
                    "column of the sample sheet, and give `{that column}` as the channel's marker."
                )
                channel.name, channel.reason = f"{channel.name}[{name}]", SCREENED
