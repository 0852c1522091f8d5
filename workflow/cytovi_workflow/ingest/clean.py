"""Remove a file's faulty events step by step, then apply the user's gates."""

import numpy as np

from cytovi_workflow.config.cleaning import Cleaning, Gate
from cytovi_workflow.ingest import transforms
from cytovi_workflow.ingest.channels import find_channel
from cytovi_workflow.ingest.cleaning import steps
from cytovi_workflow.ingest.cleaning.cleaner import Cleaner
from cytovi_workflow.ingest.cleaning.rules import Rules
from cytovi_workflow.ingest.cleaning.signals import BLOCK, FEWEST_EVENTS
from cytovi_workflow.ingest.plan import PlannedFile


def _apply_gate(cleaner: Cleaner, gate: Gate) -> None:
    channel = find_channel(cleaner.file.channels, gate.channel)
    raw = cleaner.column(channel)
    shown = transforms.apply(raw, channel.transform)
    signal = shown if gate.transformed else raw
    low = -np.inf if gate.min is None else gate.min
    high = np.inf if gate.max is None else gate.max
    axis = f"{gate.channel}, transformed as the markers are"
    cleaner.remove(f"gate on {gate.channel}", (signal < low) | (signal > high), shown, axis)


def clean(values: np.ndarray, file: PlannedFile, settings: Cleaning, rules: Rules) -> Cleaner:
    """Compensate a file's decoded values in place, and run the cleaning steps on them."""
    can_saturate = settings.runs("saturated") and file.plan.is_fluorescence and file.source.ceilings
    saturated = steps.find_saturated(values, file, rules) if can_saturate else None
    if file.compensator:
        file.compensator.apply(values)

    cleaner = Cleaner(values, file)
    columns = [channel.column for channel in file.markers]
    blocks = (values[start : start + BLOCK] for start in range(0, len(values) or 1, BLOCK))
    finite = [
        np.ones(len(block), bool) if block.all() else block[:, columns].all(1)
        for block in map(np.isfinite, blocks)
    ]
    cleaner.keep_only("non-finite", np.concatenate(finite))
    if saturated is not None:
        cleaner.keep_only("saturated", ~saturated)
    for step in steps.IN_ORDER:
        if settings.runs(step.__name__) and len(cleaner.rows) >= FEWEST_EVENTS:
            step(cleaner, rules)
    for gate in settings.gates:
        _apply_gate(cleaner, gate)
    return cleaner
