"""The sample sheet's own columns, as they appear in `obs`."""

import re

import pandas as pd

from cytovi_workflow.core import keys
from cytovi_workflow.core.hdf5_names import hdf5_name

OURS = {value for name, value in vars(keys).items() if name.isupper()} - {
    keys.DONOR,
    keys.ANCHOR,
    keys.CONDITION,
    keys.UNKNOWN,
    keys.UNASSIGNED,
}
# 007 is a name, not a number, and so is anything too long to survive as a float.
PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d+)?")


def sheet_table(metadata: dict[str, dict[str, str]]) -> pd.DataFrame:
    """A row per sample. Plain numbers are numeric, the rest categorical, and blanks NaN."""
    text = pd.DataFrame(list(metadata.values()), index=list(metadata))
    table = pd.DataFrame(index=text.index)
    for name in text:
        column = text[name].mask(text[name] == "")
        if column.isna().all() or name == keys.TECHNOLOGY:
            continue
        numeric = name != keys.DONOR and all(map(PLAIN_NUMBER.fullmatch, column.dropna()))
        own = f"sheet_{name}" if name in OURS | {"_index", "."} else hdf5_name(name)
        table[own] = pd.to_numeric(column) if numeric else column.astype("category")
    return table
