"""One look for every figure."""

import re
from collections.abc import Iterable
from itertools import cycle
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure

OKABE_ITO = ["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442", "#000000"]
SEQUENTIAL = "viridis"
DIVERGING = "RdBu_r"

# Type 42 keeps PDF text editable; names with $ in them are not formulas.
mpl.rcParams.update({"pdf.fonttype": 42, "text.parse_math": False, "font.size": 8})


def natural_order(names: Iterable[object]) -> list[str]:
    """The distinct names, with '2' before '10'."""
    return sorted(
        set(map(str, names)),
        key=lambda name: [int(p) if p.isdecimal() else p for p in re.split(r"(\d+)", name)],
    )


def colours(categories: Iterable[object]) -> dict[str, str]:
    """A colour per category. Pass all the column's levels, so that every figure agrees."""
    return dict(zip(natural_order(categories), cycle(OKABE_ITO)))


def panels(
    count: int = 1, columns: int = 4, size: tuple[float, float] = (3, 2.6)
) -> tuple[Figure, list[Any]]:
    """A figure with `count` axes of `size` inches each."""
    columns = min(columns, count)
    rows = -(-count // columns)
    figure = Figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]
