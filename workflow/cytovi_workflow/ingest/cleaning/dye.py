"""Which channel shows dead cells. Its name proposes, and its values decide."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from cytovi_workflow.ingest.channels import BY_SHEET, Channel
from cytovi_workflow.ingest.cleaning import steps, viability
from cytovi_workflow.ingest.cleaning.cleaner import FORWARD, Cleaner
from cytovi_workflow.ingest.cleaning.rules import Rules
from cytovi_workflow.ingest.cleaning.signals import spread
from cytovi_workflow.ingest.plan import PlannedFile

DNA_DYE = re.compile(
    r"dapi|(?<![a-z])pi(?![a-z])|propidium|7.?aad|sytox|draq|hoechst|to.?pro", re.IGNORECASE
)
"""These stain the dead among fresh cells, but every nucleus among fixed ones."""
USUAL_ON_FIXED_CELLS = re.compile("dapi|hoechst", re.IGNORECASE)
SAYS_DEAD = re.compile(r"dead|live|viab|(?<![a-z])l\W?d(?![a-z])", re.IGNORECASE)
SHRUNKEN = 0.85
"""Dead cells have at most this share of the live ones' forward scatter."""
LARGER = 1.4
"""Nucleated cells have more than this times the forward scatter of fragments."""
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
    is_cell_type: Callable[[], bool]
    """Seldom asked, and slow to tell."""
    is_narrow: bool


def _channel(file: PlannedFile, detector: str) -> Channel:
    return next(channel for channel in file.channels if channel.detector == detector)


def _spilling(cleaners: Sequence[Cleaner], detector: str) -> tuple[str, ...]:
    found = set()
    for cleaner in (one for one in cleaners if one.file.plan.is_fluorescence):
        dye = cleaner.column(_channel(cleaner.file, detector))
        stains, stained = cleaner.stains(cleaner.rows), cleaner.stained(cleaner.rows)
        for marker, values, bright in zip(
            cleaner.file.antibodies, stains.T, stained.T, strict=True
        ):
            slope = viability.spill_slope(dye[bright], values[bright])
            if slope and np.median(dye[bright]) > cleaner.file.default_cofactor:
                found.add(marker.detector)
    return tuple(sorted(found))


def _bright(cleaner: Cleaner, detector: str, spilling: tuple[str, ...], is_faint: bool) -> Bright:
    """With `is_faint`, the events that only the smaller gap would remove."""
    channel = _channel(cleaner.file, detector)
    signal = steps.dye_signal(cleaner, channel, spilling)
    bright = signal > viability.live_and_bound(signal)[1]
    dim = ~bright
    if is_faint:
        dim = signal <= viability.live_and_bound(signal, viability.FAINT_GAP)[1]
        bright = ~dim & ~bright
    if not (bright.any() and dim.any()):
        return Bright(0, 0, 1, lambda: False, False)
    forward, size = steps.linear_scatter(cleaner, FORWARD), 1.0
    if forward is not None and np.median(forward[dim]) > 0:
        size = np.median(forward[bright]) / np.median(forward[dim])
    is_cell_type = partial(viability.is_one_cell_type, bright, cleaner.stains(cleaner.rows))
    dye = cleaner.column(channel)[bright]
    is_narrow = spread(dye) < DNA_PEAK * np.median(dye)
    return Bright(float(bright.mean()), int(bright.sum()), size, is_cell_type, bool(is_narrow))


def _size(files: list[Bright]) -> float:
    return float(np.median([file.size for file in files if file.count >= FEWEST_BRIGHT] or [1]))


def _doubt(channel: Channel, files: list[Bright]) -> str | None:
    """Why the bright events of a viability channel are not dead cells."""
    telling = [file for file in files if file.count >= FEWEST_BRIGHT]
    if not telling or _size(files) < SHRUNKEN:
        return None
    is_described = channel.stain not in ("", channel.detector)
    name = channel.stain if is_described else channel.detector
    if DNA_DYE.search(name) and not SAYS_DEAD.search(name):
        # A file in which every event is bright has a single peak, and so no bright share.
        is_everywhere = all(file.share > 0.5 for file in telling) and 2 * len(telling) > len(files)
        is_like_dna = USUAL_ON_FIXED_CELLS.search(name) or all(file.is_narrow for file in telling)
        if (is_everywhere and is_like_dna) or _size(files) > LARGER:
            return "it is bright in most intact cells, as a nuclear stain is"
    is_guessed = not (is_described or SAYS_DEAD.search(name))
    if is_guessed and np.mean([file.is_cell_type() for file in telling]) > 0.5:
        return "its bright events are intact cells of one type"
    return None


def choose_dye(channels: list[Channel], cleaners: Sequence[Cleaner], is_trusted: bool) -> Rules:
    """`channels` are the viability and DNA stains, and `cleaners` the files less their debris."""

    def preference(channel: Channel) -> tuple[bool, bool, bool, str]:
        is_described = channel.stain not in ("", channel.detector)
        return channel.role == "dna", channel.reason != BY_SHEET, not is_described, channel.detector

    doubts: tuple[str, ...] = ()
    for channel in sorted(channels, key=preference):
        spilling = _spilling(cleaners, channel.detector)
        files, faint = (
            [_bright(cleaner, channel.detector, spilling, is_faint) for cleaner in cleaners]
            for is_faint in (False, True)
        )
        # Some DNA stains, such as Hoechst 33258, enter dead cells first.
        if channel.role == "dna" and _size(files) >= SHRUNKEN:
            continue
        doubt = None if is_trusted or channel.reason == BY_SHEET else _doubt(channel, files)
        if doubt is None:
            is_faint = _size(faint) < SHRUNKEN and sum(f.count for f in faint) > sum(
                f.count for f in files
            )
            signals = [
                steps.dye_signal(cleaner, _channel(cleaner.file, channel.detector), spilling)
                for cleaner in cleaners
            ]
            return Rules(
                dye=channel.detector,
                is_faint=is_faint,
                is_blurred=viability.has_shallow_valleys(signals),
                spill_into_dye=spilling,
            )
        doubts += (
            f"{channel.name} was not used to remove dead cells, because {doubt}. "
            "`cleaning: {dead: true}` uses it all the same.",
        )
    return Rules(doubts=doubts)
