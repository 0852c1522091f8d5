"""Which jobs share a submission to a cluster, and what they ask for together."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter
from typing import Any

LONGEST_PATH = 5
"""Submissions that wait in the queue one after another."""
LONG_MINUTES = 120
"""A rule that asks for more is spread over submissions of its own, if the path has room."""


@dataclass(frozen=True)
class Need:
    cores: int
    memory_mb: int
    minutes: int


def together(levels: Iterable[Sequence[Need]], cores: int) -> Need:
    """Of levels that run in turn, with the jobs of each side by side as far as `cores` allow."""
    widest = memory_mb = minutes = 0
    for level in levels:
        limit = max(cores, *(need.cores for need in level))
        busy = held = 0
        for need in sorted(level, key=lambda need: -need.memory_mb):
            if busy + need.cores <= limit:
                busy, held = busy + need.cores, held + need.memory_mb
        width = min(limit, sum(need.cores for need in level))
        shared = -(-sum(need.minutes * need.cores for need in level) // width)
        minutes += max(shared, *(need.minutes for need in level))
        widest, memory_mb = max(widest, width), max(memory_mb, held)
    return Need(widest, memory_mb, minutes)


@dataclass(frozen=True)
class Task:
    """A job that is due. With no `kind` it stays alone, and else shares only with its kind."""

    after: frozenset[Hashable]
    kind: Hashable | None = None
    rule: Hashable = None
    need: Need = Need(1, 0, 0)
    is_last: bool = False
    """Whether the jobs after it must be sized by what it writes."""


def _places(tasks: Mapping[Hashable, Task], spread: set[Hashable]) -> dict[Hashable, tuple]:
    """Each job's turn and company. Only jobs of one company wait for each other within a turn."""
    places: dict[Hashable, tuple] = {}
    for job in TopologicalSorter({job: task.after for job, task in tasks.items()}).static_order():
        task = tasks[job]
        company = job if task.kind is None or task.rule in spread else task.kind
        turns = (
            places[before][0] + (places[before][1] != company or tasks[before].is_last)
            for before in task.after
        )
        places[job] = (max(turns, default=1), company)
    return places


def share_out(tasks: Mapping[Any, Task], cores: int) -> list[list[Any]]:
    """The jobs of each submission. No submission waits for itself by way of another."""

    def path(spread: set[Hashable]) -> int:
        places = _places(tasks, spread)
        return max((places[job][0] for job in tasks if tasks[job].kind is not None), default=0)

    needs = defaultdict(list)
    for task in tasks.values():
        needs[task.rule].append(task.need)
    minutes = {rule: together([own], cores).minutes for rule, own in needs.items()}
    spread: set[Hashable] = set()
    longest = max(LONGEST_PATH, path(spread))
    for rule in sorted(minutes, key=lambda rule: -minutes[rule]):
        if minutes[rule] >= LONG_MINUTES and path(spread | {rule}) <= longest:
            spread.add(rule)
    submissions = defaultdict(list)
    for job, place in _places(tasks, spread).items():
        submissions[place].append(job)
    return list(submissions.values())
