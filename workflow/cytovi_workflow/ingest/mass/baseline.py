"""Which files are normalised by their beads, and to what level.

The level is a fixed standard wherever it can be, so that no file depends on another. Where some
files must stay as they are, the others are brought to their level instead.
"""

import json
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cytovi_workflow.formats.source import Source
from cytovi_workflow.ingest.mass import beads
from cytovi_workflow.ingest.plan import PlannedFile, SamplePlan
from cytovi_workflow.ingest.record import Normalisation
from cytovi_workflow.ingest.request import Request
from cytovi_workflow.ingest.transforms import BEAD_LEVELS

ENOUGH_BEADS = 100
BLOCKS, BLOCK = 32, 4096
FAR = 5
"""A cohort whose beads are this many times off the standard gets a power of it as its level."""
STEP = 0.03
"""Levels that follow from the files are rounded to this, so that a new file seldom moves them."""
STEADY = 0.1
BEAD_DISTANCE = re.compile(r"bead[\W_]?dist", re.IGNORECASE)
NAMED_SO = re.compile(
    r"(?<![a-z])(?<!no[nt][\W_])(?<!(?:un|to)[\W_])(?<!pre[\W_])(?:normali[sz]ed|normed|processed)",
    re.IGNORECASE,
)


class Seen(NamedTuple):
    """What a file shows of beads, and of having been normalised."""

    kind: str = ""
    level: float = 0
    mark: str = ""
    """How it is known to be normalised."""


def _marked(source: Source) -> str:
    keywords = source.keywords
    if keywords.get("CREATOR") == "cytovi-workflow":
        return "it is an export of this workflow"
    for keyword in ("FLUIDIGMNORMALIZED", "NORMALIZED"):
        if keywords.get(keyword, "").lower() in ("true", "yes"):
            return f"its keyword {keyword} says so"
    is_marked = any(map(BEAD_DISTANCE.fullmatch, source.detectors))
    return "it has a channel beadDist" * is_marked


def _named(source: Source) -> bool:
    names = [source.path.name, *(source.keywords.get(key, "") for key in ("$FIL", "FILENAME"))]
    return any(NAMED_SO.search(re.split(r"[/\\]", name)[-1]) for name in names)


def _more_events(source: Source) -> np.ndarray:
    if source.n_events <= BLOCKS * BLOCK or not source.can_seek:
        return source.read(0, min(source.n_events, BLOCKS * BLOCK))
    starts = np.linspace(0, source.n_events - BLOCK, BLOCKS).astype(int).tolist()
    return np.concatenate([source.read(start, start + BLOCK) for start in starts])


def survey(file: PlannedFile, looks_further: bool = False) -> Seen:
    """From the preview or, if that shows too few beads to go by, from more events."""
    source, channels, mark = file.source, file.channels, _marked(file.source)
    if not (kinds := dict(beads.kinds(channels))):
        return Seen(mark=mark or "its name says so" * _named(source))
    values = _more_events(source) if looks_further else source.preview
    found = {kind: beads.single_beads(values, channels, kind) for kind in kinds}
    # Of kinds that share their channels, the one with most metals is the real one.
    kind = max(found, key=lambda k: (len(found[k].rows) >= beads.FEWEST_BEADS) * len(kinds[k]))
    rows, logs = found[kind]
    is_short = len(rows) < ENOUGH_BEADS and any(len(own.rows) for own in found.values())
    if is_short and len(values) < source.n_events and not looks_further:
        return survey(file, True)
    if len(rows) < beads.FEWEST_BEADS:
        return Seen(mark=mark or "its name says so" * _named(source))
    if not mark and _named(source):
        _, levels = beads.sensitivity(beads.clock(values, channels)[rows], logs)
        mark = "its name says so, and its beads are steady" * bool(np.ptp(levels) < STEADY)
    return Seen(kind, float(np.exp(np.median(logs))), mark)


def _rounded(level: float) -> float:
    return round(float(np.exp(STEP * round(np.log(level) / STEP))), 4)


def _typical(seen: list[Seen]) -> float:
    return float(np.median([one.level for one in seen]))


def _of_reference(path: str | None) -> dict[str, float] | None:
    """None without a reference, and empty where its files were not normalised here."""
    if path is None:
        return None
    stored = json.loads(Path(path).read_bytes()).values()
    return {kind: level for own in stored for kind, level in own.get(BEAD_LEVELS, {}).items()}


def _level(kind: str, seen: list[Seen], inherited: dict[str, float] | None) -> float:
    raw = [one for one in seen if one.kind == kind and not one.mark]
    if done := [one for one in seen if one.kind == kind and one.mark]:
        return _rounded(_typical(done))
    is_standard = 2 * len(raw) >= len(seen) and all(
        one.kind in ("", kind) and not one.mark for one in seen
    )
    if is_standard and inherited is None:
        return float(FAR ** int(np.log(_typical(raw)) / np.log(FAR)))
    return (is_standard and (inherited or {}).get(kind)) or _rounded(_typical(raw))


def settle(
    plans: Mapping[str, SamplePlan],
    requests: Mapping[str, Request],
    surveyed: Mapping[str, Seen],
    open_file: Callable[[str], PlannedFile],
) -> None:
    """Write into the plan of each mass cytometry file what is done with its beads."""
    plans = {name: plan for name, plan in plans.items() if plan.technology == "cytof"}
    seen = {name: surveyed.get(name, Seen()) for name in plans}
    has_beads = any(one.kind for one in seen.values())
    for name, plan in plans.items():
        if has_beads and seen[name] == Seen():
            seen[name] = survey(open_file(name), looks_further=True)
        if not any(channel.is_raw for channel in plan.antibodies):
            seen[name] = Seen(mark="its values are transformed")
        if (wanted := requests[name].transform.normalise) is False:
            seen[name] = seen[name]._replace(mark="`transform.normalise` is false")
        elif wanted and seen[name].kind:
            seen[name] = seen[name]._replace(mark="")
        plan.normalisation = Normalisation(beads=seen[name].kind, reason=seen[name].mark)
    if not (raw := {name: one for name, one in seen.items() if one.kind and not one.mark}):
        return
    inherited = _of_reference(requests[next(iter(raw))].reference_transforms)
    kinds = sorted({one.kind for one in raw.values()})
    levels = {kind: _level(kind, list(seen.values()), inherited) for kind in kinds}
    detectors = {name: [c.detector for c in plan.channels] for name, plan in plans.items()}
    for name, plan in plans.items():
        one = seen[name]
        for channel in plan.markers:
            channel.transform = channel.transform | {BEAD_LEVELS: levels}
        if name in raw:
            plan.normalisation = Normalisation(beads=one.kind, level=levels[one.kind])
        elif not one.mark:
            peers = [raw[n] for n in raw if detectors[n] == detectors[name]] or list(raw.values())
            gain = _rounded(float(np.median([levels[peer.kind] / peer.level for peer in peers])))
            plan.normalisation = Normalisation(gain=gain)
            plan.notes.append(
                "It has too few beads, unlike other files, so its drift stays. It was taken to be "
                f"as sensitive as the typical file with beads, which scales it by {gain:.3g}."
            )
        elif not one.kind:
            plan.notes.append(
                f"It was not normalised, since {one.mark}, but other files were. It has no beads "
                "to show that they are now on its scale, so give it a `batch` of its own."
            )
        if one.kind and kinds[1:]:
            plan.notes.append(
                f"It has {one.kind} beads, and other files another kind. Beads cannot even out the "
                "sensitivity between the two, so give each kind a `batch` of its own."
            )
