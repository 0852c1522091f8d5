"""The order in which names are listed."""

import re
from collections.abc import Iterable


def natural_order(names: Iterable[object]) -> list[str]:
    """The distinct names, with '2' before '10'."""

    def key(name: str) -> tuple[list[int | str], str]:
        return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", name)], name

    return sorted(set(map(str, names)), key=key)
