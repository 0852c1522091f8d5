"""One look for every figure."""

from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter, LogFormatterMathtext

from cytovi_workflow.report.palette import GREY, OKABE_ITO, colours

__all__ = [
    "DIVERGING",
    "GREY",
    "OKABE_ITO",
    "SEQUENTIAL",
    "colours",
    "panels",
    "plain_log_ticks",
    "short",
]

SEQUENTIAL = "viridis"
DIVERGING = "RdBu_r"

LOOK: dict[Any, Any] = {
    # Type 42 keeps PDF text editable.
    "pdf.fonttype": 42,
    # Names with $ in them are not formulas.
    "text.parse_math": False,
    # Hinted text is narrower than the PDF's, so long names would run off the page.
    "text.hinting": "no_hinting",
    "font.size": 8,
    "axes.titlesize": 9,
    # Without a fixed height, every drawing measures each axis to place its title.
    "axes.titley": 1.0,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "pdf.compression": 3,
}


def short(name: object, width: int = 28) -> str:
    """A name that fits a figure. Its middle goes, since names tend to differ at their ends."""
    text = " ".join(str(name).split())
    return text if len(text) <= width else f"{text[: width // 2]}…{text[1 - width // 2 :]}"


def panels(
    count: int = 1, columns: int = 4, size: tuple[float, float] = (3, 2.6)
) -> tuple[Figure, list[Any]]:
    """A figure with `count` axes of `size` inches each."""
    # Not on import: a notebook's own figures keep their look, as `cw.pl` undoes this.
    mpl.rcParams.update(LOOK)
    columns = min(columns, count)
    rows = -(-count // columns)
    figure = Figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def plain_log_ticks(figure: Figure) -> None:
    """A log axis writes its ticks as formulas, which would be printed unparsed."""
    for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
        if isinstance(axis.get_major_formatter(), LogFormatterMathtext):
            axis.set_major_formatter("{x:g}")
        if isinstance(axis.get_minor_formatter(), LogFormatterMathtext):
            axis.set_minor_formatter(LogFormatter())
