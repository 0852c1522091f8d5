"""Decide the cleaning rules of a cohort, from a few thousand events of each file."""

from collections.abc import Sequence

import numpy as np

from cytovi_workflow.config.cleaning import Cleaning
from cytovi_workflow.ingest.cleaning import saturation, steps
from cytovi_workflow.ingest.cleaning.cleaner import Cleaner
from cytovi_workflow.ingest.cleaning.debris import ANOTHER_TYPE
from cytovi_workflow.ingest.cleaning.dye import choose_dye
from cytovi_workflow.ingest.cleaning.rules import Rules
from cytovi_workflow.ingest.cleaning.signals import FEWEST_EVENTS
from cytovi_workflow.ingest.plan import PlannedFile


def _previews(examples: Sequence[PlannedFile]) -> list[Cleaner]:
    cleaners = []
    for file in examples:
        values = file.compensated_preview()
        values = values[np.isfinite(values[:, [c.column for c in file.markers]]).all(1)]
        cleaners += [Cleaner(values, file)] if len(values) >= FEWEST_EVENTS else []
    return cleaners


def _smallest_cells(cleaners: Sequence[Cleaner]) -> float | None:
    """A blood that is nearly all granulocytes or blasts must not lose its lymphocytes as debris."""
    sizes = sorted(found[1] for found in map(steps.smallest_cells, cleaners) if found)
    if not sizes:
        return None
    # The lower quartile, but not one file's word against several.
    usual = sizes[max(len(sizes) // 4, len(sizes) > 2)]
    return float(np.floor(4 * usual) / 4) if sizes[-1] > usual + ANOTHER_TYPE else None


def _off_scale(examples: Sequence[PlannedFile]) -> tuple[str, ...]:
    found = {
        file.source.detectors[column]
        for file in examples
        for column, rows in steps.off_scale(file.source.preview, file).items()
        if len(rows) >= saturation.POPULATION_SHARE * max(len(file.source.preview), 1000)
    }
    return tuple(sorted(found))


def decide(examples: Sequence[PlannedFile], settings: Cleaning) -> Rules:
    """The rules of all files with these examples' technology, detectors and roles."""
    first, is_flow = examples[0], examples[0].plan.is_fluorescence
    dyes = first.with_role("viability") + first.with_role("dna") * is_flow
    dyes = dyes if settings.runs("dead") else []
    cleaners, rules = _previews(examples) if is_flow or dyes else [], Rules()
    if is_flow:
        rules = Rules(
            off_scale=_off_scale(examples) if settings.runs("saturated") else (),
            smallest_cells=_smallest_cells(cleaners) if settings.runs("debris") else None,
        )
    if not dyes:
        return rules
    for step in (steps.beads, steps.dna, steps.debris):
        for cleaner in cleaners if settings.runs(step.__name__) else []:
            step(cleaner, rules)
        cleaners = [cleaner for cleaner in cleaners if len(cleaner.rows) >= FEWEST_EVENTS]
    dye = choose_dye(dyes, cleaners, is_trusted=bool(settings.dead) or not is_flow)
    return rules.model_copy(update=dye.model_dump(exclude_defaults=True))


def describe(rules: Rules) -> list[str]:
    """Lines for the printed plan."""
    lines = list(rules.doubts)
    if rules.dye:
        spill = f", less the spill of {', '.join(rules.spill_into_dye)}"
        lines.append(f"Dead cells are found in {rules.dye}{spill * bool(rules.spill_into_dye)}.")
    if rules.off_scale:
        lines.append(f"Cells that are off scale in {', '.join(rules.off_scale)} are kept.")
    return lines
