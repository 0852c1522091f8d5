"""The order of the report's sections. The Snakefile imports this."""

from collections.abc import Iterable
from pathlib import PurePath

# As in a paper's methods: the data, the model, what was found with it, and benchmarks last.
FIRST = ["cohort", "input", "input_by_group", "mapping", "training", "correction", "populations"]


def in_reading_order(folders: Iterable[str]) -> list[str]:
    def place(folder: str) -> int:
        name = PurePath(folder).name
        return FIRST.index(name) if name in FIRST else len(FIRST) + name.startswith("benchmark_")

    return sorted(dict.fromkeys(map(str, folders)), key=place)
