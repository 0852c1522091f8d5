"""Decide the cleaning rules of a cohort, from a few thousand events of each file."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cytovi_workflow.config.cleaning import Cleaning
from cytovi_workflow.ingest.channels import Channel
from cytovi_workflow.ingest.cleaning import saturation, steps, viability
from cytovi_workflow.ingest.cleaning.cleaner import FORWARD, Cleaner
from cytovi_workflow.ingest.cleaning.debris import ANOTHER_TYPE
from cytovi_workflow.ingest.cleaning.rules import Rules
from cytovi_workflow.ingest.cleaning.signals import FEWEST_EVENTS, spread
from cytovi_workflow.ingest.plan import PlannedFile

DNA_DYE = re.compile(
    r"dapi|(?<![a-z])pi(?![a-z])|propidium|7.?aad|sytox|draq|hoechst|to.?pro", re.IGNORECASE
)
"""These stain the dead among fresh cells, but every nucleus among fixed ones."""
USUAL_ON_FIXED_CELLS = re.compile("dapi|hoechst", re.IGNORECASE)
SAYS_DEAD = re.compile(r"dead|live|viab|(?<![a-z])l\W?d(?![a-z])", re.IGNORECASE)
SHARED = re.compile(r"cd ?\d|dump|(?<![a-z])lin(?![a-z])", re.IGNORECASE)
SHRUNKEN = 0.85
"""Dead cells have at most this share of the live ones' forward scatter."""
DNA_PEAK = 0.2
"""The stain of nuclei varies by less than this share, and that of dying cells by more."""
FEWEST_BRIGHT = 30


@dataclass
class Bright:
    """The events of one file that a dye would remove."""

    share: float
    count: int
    size: float
    """Their forward scatter over the other events'; 1 without that channel."""
    is_cell_type: bool
    is_narrow: bool


def _channel(file: PlannedFile, detector: str) -> Channel:
    return next(channel for channel in file.channels if channel.detector == detector)


def _spilling(cleaners: Sequence[Cleaner], detector: str) -> tuple[str, ...]:
    found = set()
    for cleaner in cleaners:
        dye = cleaner.column(_channel(cleaner.file, detector))
        stains, stained = cleaner.stains(cleaner.rows), cleaner.stained(cleaner.rows)
        for marker, values, bright in zip(
            cleaner.file.antibodies, stains.T, stained.T, strict=True
        ):
            slope = viability.spill_slope(dye[bright], values[bright])
            if slope and np.median(dye[bright]) > cleaner.file.default_cofactor:
                found.add(marker.detector)
    return tuple(sorted(found))


def _bright(cleaner: Cleaner, detector: str, spilling: tuple[str, ...]) -> Bright:
    signal = steps.dye_signal(cleaner, _channel(cleaner.file, detector), spilling)
    bright = signal > viability.live_and_bound(signal)[1]
    if not bright.any():
        return Bright(0, 0, 1, False, False)
    forward, size = steps.linear_scatter(cleaner, FORWARD), 1.0
    if forward is not None and np.median(forward[~bright]) > 0:
        size = np.median(forward[bright]) / np.median(forward[~bright])
    is_cell_type = viability.is_one_cell_type(bright, cleaner.stains(cleaner.rows))
    dye = cleaner.column(_channel(cleaner.file, detector))[bright]
    is_narrow = spread(dye) < DNA_PEAK * np.median(dye)
    return Bright(float(bright.mean()), int(bright.sum()), size, is_cell_type, bool(is_narrow))


def _doubt(channel: Channel, files: list[Bright]) -> str | None:
    """Why the bright events of a channel are not dead cells."""
    telling = [file for file in files if file.count >= FEWEST_BRIGHT]
    if not telling or np.median([file.size for file in telling]) < SHRUNKEN:
        return None
    is_described = channel.stain not in ("", channel.detector)
    name = channel.stain if is_described else channel.detector
    if DNA_DYE.search(name) and not SAYS_DEAD.search(name):
        # A file in which every event is bright has a single peak, and so no bright share.
        is_everywhere = all(file.share > 0.5 for file in telling) and 2 * len(telling) > len(files)
        is_like_dna = USUAL_ON_FIXED_CELLS.search(name) or all(file.is_narrow for file in telling)
        if (is_everywhere and is_like_dna) or np.median(
            [file.size for file in telling]
        ) > 1 / SHRUNKEN**2:
            return "it is bright in most intact cells, as a nuclear stain is"
    is_uncertain = SHARED.search(name) or not (is_described or SAYS_DEAD.search(name))
    if is_uncertain and np.mean([file.is_cell_type for file in telling]) > 0.5:
        return "its bright events are intact cells of one type"
    return None


def _previews(examples: Sequence[PlannedFile]) -> list[Cleaner]:
    cleaners = []
    for file in examples:
        values = file.compensated_preview()
        values = values[np.isfinite(values[:, [c.column for c in file.markers]]).all(1)]
        cleaners += [Cleaner(values, file)] if len(values) >= FEWEST_EVENTS else []
    return cleaners


def _smallest_cells(cleaners: Sequence[Cleaner]) -> float | None:
    """A blood that is nearly all granulocytes or blasts must not lose its lymphocytes as debris."""
    sizes = [found[1] for found in map(steps.smallest_cells, cleaners) if found]
    usual = float(np.floor(4 * np.quantile(sizes, 0.25, method="lower")) / 4) if sizes else 0
    return usual if any(size > usual + ANOTHER_TYPE for size in sizes) else None


def _choose_dye(channels: list[Channel], cleaners: Sequence[Cleaner], is_trusted: bool) -> Rules:
    # A channel that somebody described comes before one that only has a dye's name.
    channels = sorted(channels, key=lambda c: (c.stain in ("", c.detector), c.detector))
    doubts: tuple[str, ...] = ()
    for channel in channels:
        spilling = _spilling(cleaners, channel.detector)
        files = [_bright(cleaner, channel.detector, spilling) for cleaner in cleaners]
        doubt = None if is_trusted else _doubt(channel, files)
        if doubt is None:
            return Rules(dye=channel.detector, spill_into_dye=spilling, doubts=doubts)
        doubts += (
            f"{channel.name} was not used to remove dead cells, because {doubt}. "
            "`cleaning: {dead: true}` uses it all the same.",
        )
    return Rules(doubts=doubts)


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
    dyes = examples[0].with_role("viability") if settings.runs("dead") else []
    if not examples[0].plan.is_fluorescence:
        # Metals do not spill far, and no antibody shares a mass with cisplatin.
        return Rules(dye=min((channel.detector for channel in dyes), default=None))
    cleaners = _previews(examples)
    rules = Rules(
        off_scale=_off_scale(examples) if settings.runs("saturated") else (),
        smallest_cells=_smallest_cells(cleaners) if settings.runs("debris") else None,
    )
    for cleaner in cleaners if dyes and settings.runs("debris") else []:
        steps.debris(cleaner, rules)
    cleaners = [cleaner for cleaner in cleaners if len(cleaner.rows) >= FEWEST_EVENTS]
    dye = _choose_dye(dyes, cleaners, is_trusted=bool(settings.dead))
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
