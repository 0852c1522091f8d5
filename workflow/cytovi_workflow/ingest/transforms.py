"""Transforms of intensities, each described by a dict that is enough to repeat or invert it."""

from functools import cache
from typing import Any

import numpy as np

Description = dict[str, Any]
LOGICLE_KNOTS = 1 << 14


@cache
def _logicle_table(t: float, w: float, m: float, a: float) -> tuple[float, np.ndarray, np.ndarray]:
    """Logicle against an arcsinh of like width, on which it is nearly a straight line.

    FlowUtils solves an equation for every value, which is far slower than this table.
    """
    from flowutils.transforms import logicle

    cofactor = t / 10 ** (m - w)
    grid = np.linspace(-1, 1, LOGICLE_KNOTS + 1) * np.arcsinh(1e4 * t / cofactor)
    return cofactor, grid, logicle((np.sinh(grid) * cofactor)[:, None], [0], t, m, w, a)[:, 0]


def _table(transform: Description) -> tuple[float, np.ndarray, np.ndarray]:
    return _logicle_table(*(transform[name] for name in "twma"))


def apply(values: np.ndarray, transform: Description) -> np.ndarray:
    match transform["method"]:
        case "arcsinh":
            return np.arcsinh(values / transform["cofactor"])
        case "log1p":  # Mirrored, because compensation gives values below -1.
            return np.copysign(np.log1p(np.abs(values)), values)
        case "logicle":
            cofactor, grid, table = _table(transform)
            position = (np.arcsinh(values / cofactor) - grid[0]) / (grid[1] - grid[0])
            knot = np.nan_to_num(position).clip(0, LOGICLE_KNOTS - 1).astype(np.intp)
            return (table[knot] + (position - knot) * np.diff(table)[knot]).astype(values.dtype)
    return values


def invert(values: np.ndarray, transform: Description) -> np.ndarray:
    match transform["method"]:
        case "arcsinh":
            return np.sinh(values) * transform["cofactor"]
        case "log1p":
            return np.copysign(np.expm1(np.abs(values)), values)
        case "logicle":
            cofactor, grid, table = _table(transform)
            return (np.sinh(np.interp(values, table, grid)) * cofactor).astype(values.dtype)
    return values


def describe(transform: Description) -> str:
    settings = ", ".join(f"{key} {value:g}" for key, value in transform.items() if key != "method")
    return f"{transform['method']} ({settings})" if settings else str(transform["method"])
