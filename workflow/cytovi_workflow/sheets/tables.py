"""Result tables."""

from math import nan
from pathlib import Path

import pandas as pd

from cytovi_workflow.sheets.reading import as_text


def write_table(table: pd.DataFrame, path: Path) -> None:
    """Write a TSV, without its index, in which a spreadsheet finds no formula."""

    def guard(value: object) -> object:
        return as_text(value) if isinstance(value, str) else value

    safe = table.set_axis(range(table.shape[1]), axis=1)
    for column in safe.select_dtypes(exclude=["number", "bool"]):
        safe[column] = safe[column].astype(object).map(guard)
    # Several times quicker than `float_format`.
    for column in safe.select_dtypes(["float32", "float64"]):
        numbers = safe[column].to_numpy(float, na_value=nan).tolist()
        safe[column] = [f"{number:.6g}" if number == number else "" for number in numbers]
    safe.columns = pd.Index([guard(name) for name in table.columns], dtype=object)
    safe.to_csv(path, sep="\t", index=False, float_format="%.6g")
