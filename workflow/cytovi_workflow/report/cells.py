"""The parts of an AnnData file that the report draws."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from cytovi_workflow.core import keys
from cytovi_workflow.core.ordering import natural_order
from cytovi_workflow.formats.h5ad_parts import read_parts
from cytovi_workflow.populations.catalogue import names_of


@dataclass
class PlottedCells:
    obs: pd.DataFrame
    var: pd.DataFrame
    before: np.ndarray
    """Transformed values, NaN where not measured."""
    after: np.ndarray
    """Corrected values, imputed where not measured."""
    latent: np.ndarray
    umap: np.ndarray

    @classmethod
    def read(cls, path: Path) -> Self:
        layers = ["X", f"layers/{keys.CORRECTED}", f"obsm/{keys.LATENT}", f"obsm/{keys.UMAP}"]
        return cls(*read_parts(path, "obs", "var", *layers))

    def __len__(self) -> int:
        return len(self.obs)

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        arrays = (self.before, self.after, self.latent, self.umap)
        rows = np.arange(len(self))[rows]
        # `take` is several times quicker than indexing.
        return type(self)(self.obs.take(rows), self.var, *(x.take(rows, axis=0) for x in arrays))

    @property
    def markers(self) -> list[str]:
        return list(self.var.index)

    @cached_property
    def measured(self) -> np.ndarray:
        return ~np.isnan(self.before)

    def named(self, catalogue: pd.DataFrame) -> Self:
        """With the columns `lineage`, `cell_type` and `cluster_name`."""
        return replace(self, obs=self.obs.assign(**names_of(self.obs[keys.CLUSTER], catalogue)))

    def uniform(self) -> Self:
        """Without the rare cells added on top of the uniform draw, which distort densities."""
        return self[np.flatnonzero(~self.obs[keys.TOP_UP])]

    def draw(self, count: int | None, seed: int) -> Self:
        """Some cells in random order, so that no sample is painted over the others."""
        return self[np.random.default_rng(seed).permutation(len(self))[:count]]

    def rows_by(self, column: str) -> dict[str, np.ndarray]:
        found = self.obs.groupby(column, observed=True).indices
        return {name: found[name] for name in natural_order(found)}
