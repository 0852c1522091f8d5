"""Transforms of intensities, each described by a dict that is enough to repeat or invert it."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

Description = dict[str, Any]
BEAD_LEVELS = "beads"
"""In a description: by kind of bead, the level that the counts were first normalised to."""
KNOTS = 1 << 14
FLOWJO_CHANNELS = 4096


@cache
def _logicle_table(t: float, w: float, m: float, a: float) -> tuple[float, np.ndarray, np.ndarray]:
    """Logicle against an arcsinh of like width, on which it is nearly a straight line.

    FlowUtils solves an equation for every value, which is far slower than this table.
    """
    from flowutils.transforms import logicle

    cofactor = t / 10 ** (m - w)
    grid = np.linspace(-1, 1, KNOTS + 1) * np.arcsinh(1e4 * t / cofactor)
    return cofactor, grid, logicle((np.sinh(grid) * cofactor)[:, None], [0], t, m, w, a)[:, 0]


@cache
def _biexponential_table(
    width: float, positive: float, negative: float, max_value: float
) -> tuple[float, np.ndarray, np.ndarray]:
    """FlowJo's channels, as shares of the scale. FlowJo clips at the ends; this goes on."""
    from flowkit import transforms
    from scipy.interpolate import make_interp_spline

    shares = np.linspace(0, 1, FLOWJO_CHANNELS + 1)
    flowjo = transforms.WSPBiexTransform(negative, width, positive, max_value)
    raw = flowjo.inverse(shares * FLOWJO_CHANNELS)
    cofactor = -width * max_value / 10**positive
    grid = np.linspace(-1, 1, KNOTS + 1) * np.arcsinh(1e4 * max_value / cofactor)
    return cofactor, grid, make_interp_spline(np.arcsinh(raw / cofactor), shares, k=1)(grid)


def _table(transform: Description) -> tuple[float, np.ndarray, np.ndarray]:
    if transform["method"] == "logicle":
        return _logicle_table(*(transform[name] for name in "twma"))
    names = ("width", "positive", "negative", "max_value")
    return _biexponential_table(*(transform[name] for name in names))


def apply(values: np.ndarray, transform: Description) -> np.ndarray:
    match transform["method"]:
        case "arcsinh":
            return np.arcsinh(values / transform["cofactor"])
        case "log1p":  # Mirrored, because compensation gives values below -1.
            return np.copysign(np.log1p(np.abs(values)), values)
        case "logicle" | "biexponential":
            cofactor, grid, table = _table(transform)
            position = (np.arcsinh(values / cofactor) - grid[0]) / (grid[1] - grid[0])
            knot = np.nan_to_num(position).clip(0, KNOTS - 1).astype(np.intp)
            return (table[knot] + (position - knot) * np.diff(table)[knot]).astype(values.dtype)
    return values


def of_columns(transforms: Sequence[Description]) -> Callable[[np.ndarray], np.ndarray]:
    """`apply` for float32 events by channels, which takes all the arcsinh columns in one pass."""
    cofactors = np.array([transform.get("cofactor", 1) for transform in transforms], np.float32)
    others = {n: one for n, one in enumerate(transforms) if one["method"] != "arcsinh"}

    def transformed(values: np.ndarray) -> np.ndarray:
        result = np.arcsinh(values / cofactors)
        for column, transform in others.items():
            result[:, column] = apply(values[:, column].copy(), transform)
        return result

    return transformed


def invert(values: np.ndarray, transform: Description) -> np.ndarray:
    match transform["method"]:
        case "arcsinh":
            return np.sinh(values) * transform["cofactor"]
        case "log1p":
            return np.copysign(np.expm1(np.abs(values)), values)
        case "logicle" | "biexponential":
            cofactor, grid, table = _table(transform)
            return (np.sinh(np.interp(values, table, grid)) * cofactor).astype(values.dtype)
    return values


def describe(transform: Description) -> str:
    shown = [key for key in transform if key not in ("method", BEAD_LEVELS)]
    settings = ", ".join(f"{key} {transform[key]:g}" for key in shown)
    return f"{transform['method']} ({settings})" if settings else str(transform["method"])
