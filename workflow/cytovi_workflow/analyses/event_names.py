"""The columns of a sample file that need no model: the sheet's, and the populations' names.

They are replaced within the file, so that an edit of either does not write the events again.
"""

import hashlib
from collections.abc import Mapping

import h5py
import numpy as np
import pandas as pd
from anndata.io import read_elem

from cytovi_workflow.core import keys
from cytovi_workflow.formats.sample_file import Column, set_column
from cytovi_workflow.populations.catalogue import NAMES, names_of
from cytovi_workflow.sheets.obs_columns import sheet_table

ORIGIN = [keys.SAMPLE, keys.BATCH, keys.PANEL, keys.TECHNOLOGY]
DIGEST, FROM_SHEET, ORDER = "names-digest", "sheet-columns", "column-order"


def one_value(column: pd.Series, row: int) -> Column:
    """A categorical keeps only its own category, unless the value is missing."""
    if not isinstance(column.dtype, pd.CategoricalDtype):
        return Column(np.array(column.iloc[row]))
    code, categories = column.array.codes[row], column.array.categories
    return Column(np.array(min(code, 0), np.int8), list(categories[max(code, 0) :][:1]))


class EventNames:
    def __init__(self, metadata: Mapping[str, dict[str, str]], catalogue: pd.DataFrame) -> None:
        """`metadata` is the whole cohort's, so that the columns' types agree between files."""
        sheet = sheet_table(dict(metadata))
        self.rows, self.sheet, self.catalogue = sheet.index, dict(sheet.items()), catalogue
        self._names_text = catalogue[NAMES].to_json(orient="split")

    def _from_sheet(self, sample: str) -> tuple[dict[str, Column], str]:
        """And a digest of them and of the names."""
        row = self.rows.get_loc(sample)
        columns = {name: one_value(column, row) for name, column in self.sheet.items()}
        plain = [(name, x.values.tolist(), x.categories) for name, x in columns.items()]
        return columns, hashlib.sha256(f"{self._names_text}{plain}".encode()).hexdigest()

    def are_in(self, obs: h5py.Group, sample: str) -> bool:
        return obs.attrs.get(DIGEST) == self._from_sheet(sample)[1]

    def write(self, obs: h5py.Group, sample: str) -> None:
        columns, digest = self._from_sheet(sample)
        earlier = {*obs.attrs.get(FROM_SHEET, ()), *columns, *NAMES}
        others = [name for name in obs.attrs[ORDER] if name not in earlier]
        for name in earlier:
            obs.pop(name, None)
        order = [*others[: len(ORIGIN)], *columns, *others[len(ORIGIN) :], *NAMES]
        obs.attrs.update({ORDER: order, FROM_SHEET: np.array([*columns], h5py.string_dtype())})
        clusters = pd.Series(read_elem(obs[keys.CLUSTER]))
        for name, names in names_of(clusters, self.catalogue).items():
            columns[name] = Column(names.codes, list(names.categories))
        for name, column in columns.items():
            set_column(obs, name, column)
        obs.attrs[DIGEST] = digest
