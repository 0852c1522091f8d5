"""Real cells with planted differences, for the benchmark of abundance scores.

The model is fitted once per data set: it never sees a grouping. Populations are defined without
it: the authors' gates where there are any, else Leiden clusters of the measured values.
"""

from dataclasses import dataclass, replace
from pathlib import Path

import anndata
import numpy as np
import tasks

from cytovi_workflow.analyses.differential.design import designs
from cytovi_workflow.analyses.differential.units import Design
from cytovi_workflow.config.differential import Comparison
from cytovi_workflow.config.model import Recipe
from cytovi_workflow.config.populations import Clustering
from cytovi_workflow.populations.clustering import leiden
from cytovi_workflow.sheets.levels import Sheet

SIZES = [0.005, 0.01, 0.02, 0.05, 0.1]
COMPARISON = Comparison(column="group", test="1", reference="0")
tasks.TASKS |= {
    "krieg_pd1": replace(tasks.KRIEG, cells_per_file=20_000),
    "hipc_tcell": replace(tasks.HIPC, samples=".*"),
}


def load(name: str, cache: Path) -> anndata.AnnData:
    """The data set with its posterior and populations, kept in `cache`."""
    if (path := cache / f"{name}.h5ad").exists():
        return anndata.read_h5ad(path)
    from cytovi_workflow.model.fit import fit

    cells = tasks.load(name)
    cells.obsm["mean"], cells.obsm["sd"] = fit(cells, Recipe()).posterior(cells)
    if "label" in cells.obs:
        cells.obs["population"] = cells.obs["label"].cat.codes
    else:
        values = cells.to_df()
        centred = values - values.groupby(cells.obs["batch"], observed=True).transform("mean")
        cells.obs["population"] = leiden(centred.to_numpy(), Clustering(), 0)
    cache.mkdir(parents=True, exist_ok=True)
    cells.write_h5ad(path)
    return cells


@dataclass
class Draw:
    sheet: Sheet
    rows: np.ndarray
    """The cells that are left."""
    sample: np.ndarray
    """Each one's row in the sheet."""

    @property
    def design(self) -> Design:
        return designs(self.sheet, COMPARISON)[0]

    @property
    def in_test(self) -> np.ndarray:
        return np.array(self.sheet["group"])[self.sample] == "1"

    def keep(self, kept: np.ndarray) -> "Draw":
        return Draw(self.sheet, self.rows[kept], self.sample[kept])


def random_groups(
    cells: anndata.AnnData, paired: bool, rng: np.random.Generator, donors: int | None = None
) -> Draw:
    """Each file is a donor. Paired: its cells are split in two. Unpaired: the files are."""
    file = cells.obs["sample"].cat.codes.to_numpy()
    batch = cells.obs["batch"].astype(str).groupby(file).first().to_numpy()
    count = len(batch)
    if paired:
        donor, group = np.tile(np.arange(count), 2), np.repeat([0, 1], count)
        sample = file + count * rng.integers(2, size=len(file))
    else:
        donor, group, sample = np.arange(count), np.arange(count) % 2, file
        group = rng.permutation(np.where(donor < (donors or count), group, -1))
    names = {"sample": np.arange(len(donor)), "donor": donor, "batch": batch[donor], "group": group}
    sheet = {name: list(map(str, values)) for name, values in names.items()}
    return Draw(sheet | {"panel": [""] * len(donor)}, np.arange(len(file)), sample)


def spike(
    draw: Draw, member: np.ndarray, size: float, fold: float, rng: np.random.Generator
) -> Draw:
    """Thin a population to `size`, then change its odds `fold` times in the test group.

    Depleting thins it further; enriching thins all other cells.
    """
    share = member.mean()
    chance = np.where(member, min(1, size / (1 - size) * (1 - share) / share), 1.0)
    chance[draw.in_test & (member == (fold < 1))] *= min(fold, 1 / fold)
    return draw.keep(rng.random(len(member)) < chance)


def pick(populations: np.ndarray, size: float, rng: np.random.Generator) -> int:
    """One of the three smallest populations that reach `size`, or else the largest."""
    shares = np.bincount(populations) / len(populations)
    size = min(size, shares.max())
    return rng.choice([group for group in np.argsort(shares) if shares[group] >= size][:3])
