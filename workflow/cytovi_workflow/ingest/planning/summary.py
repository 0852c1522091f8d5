"""The plan in a few lines."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping

from cytovi_workflow.core.errors import some
from cytovi_workflow.core.markers import marker_key
from cytovi_workflow.ingest import transforms
from cytovi_workflow.ingest.cleaning import decide
from cytovi_workflow.ingest.mass.barcodes import IN_KEY
from cytovi_workflow.ingest.plan import SamplePlan

MOST_NAMES = 60
MOST_NOTES = 10


def _listed(names: Iterable[str], most: int = MOST_NAMES) -> str:
    return some(names, most).replace("'", "")


def _files(count: int) -> str:
    return f"{count} file{'s' * (count > 1)}"


def _transforms(plans: list[SamplePlan]) -> str:
    by_transform: dict[str, dict[str, None]] = defaultdict(dict)
    for plan in plans:
        for channel in plan.markers:
            by_transform[transforms.describe(channel.transform)][channel.name] = None
    usual, *others = sorted(by_transform, key=lambda text: -len(by_transform[text]))
    exceptions = [f"{text} for {_listed(by_transform[text], 12)}" for text in others]
    return "; ".join([*exceptions, f"{usual} for the rest" if others else usual])


def _lines(plans: list[SamplePlan]) -> Iterator[str]:
    names = {marker_key(c.name): c.name for plan in plans for c in plan.markers}
    counts = Counter(marker_key(c.name) for plan in plans for c in plan.markers)
    shared = [name for key, name in names.items() if counts[key] == len(plans)]
    yield f"markers ({len(shared)}): {_listed(shared)}"
    if partial := [name for key, name in names.items() if counts[key] < len(plans)]:
        yield f"markers of some files ({len(partial)}): {_listed(partial)}"
    others = defaultdict(list)
    for plan in plans:
        for channel in plan.channels:
            others[channel.role].append(channel.name)
    for role in ("marker", "scatter", "time", "length"):
        others.pop(role, None)
    if others:
        listed = "; ".join(f"{_listed(own, 12)} ({role})" for role, own in sorted(others.items()))
        yield f"not markers: {listed}"
    for done, count in Counter(plan.normalisation for plan in plans).items():
        if done.beads:
            how = f"by {done.beads} beads" if done.level else f"none, since {done.reason}"
            yield f"normalisation: {how} ({_files(count)})"
    if pooled := sum(any(c.reason == IN_KEY for c in plan.channels) for plan in plans):
        yield f"debarcoding: {pooled} of these are samples of a pool"
    ways = Counter(plan.compensation.replace("none:", "none,") for plan in plans)
    counted = [f"{way} ({_files(count)})" for way, count in ways.most_common(5)]
    yield f"compensation: {'; '.join(counted if len(ways) > 1 else ways)}"
    yield f"transform: {_transforms(plans)}"
    yield from dict.fromkeys(line for plan in plans for line in decide.describe(plan.cleaning))


def summarise(plans: Mapping[str, SamplePlan]) -> str:
    by_technology, by_note = defaultdict(list), defaultdict(list)
    for name, plan in plans.items():
        by_technology[plan.technology].append(plan)
        for note in plan.notes:
            by_note[note].append(name)
    lines = []
    for technology, alike in sorted(by_technology.items()):
        lines.append(f"Plan for {_files(len(alike))} of {technology} data")
        lines += [f"  {line}" for line in _lines(alike)]
    notes = [f"Note on {some(names, 3)}: {note}" for note, names in by_note.items()]
    return "\n".join(lines + notes[:MOST_NOTES])
