"""The report's own figures, kept in memory and handed to pyplot."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib import pyplot
from matplotlib.figure import Figure

from cytovi_workflow.core import keys
from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.pp._cohort import as_cohort, as_text
from cytovi_workflow.report.cells import PlottedCells
from cytovi_workflow.report.section import Section
from cytovi_workflow.report.style import LOOK, plain_log_ticks


def plotted(adata: AnnData, seed: int = 0, most: int | None = None) -> PlottedCells:
    """The cells in random order, as the report draws them."""
    cells, nowhere = as_cohort(adata), np.zeros((adata.n_obs, 2))
    cells.obs[keys.CLUSTER] = as_text(cells.obs.get(keys.CLUSTER, cells.obs[keys.TECHNOLOGY]))
    latent, umap = (cells.obsm.get(name, nowhere) for name in (keys.LATENT, keys.UMAP))
    corrected = cells.layers.get(keys.CORRECTED, cells.X)
    return PlottedCells(cells.obs, cells.var, cells.X, corrected, latent, umap).draw(most, seed)


def shown(figure: Figure) -> Any:
    """Make it pyplot's current figure, so that a notebook shows it. Its axes, less colour bars."""
    plain_log_ticks(figure)
    pyplot.figure(figure)
    axes = [axes for axes in figure.axes if axes.get_label() != "<colorbar>"]
    return axes if axes[1:] else axes[0]


class Sketch(Section):
    """A section of the report that writes nothing."""

    def __init__(self) -> None:
        super().__init__(Path(), "")
        self.figures: dict[str, Figure] = {}

    def table(self, name: str, table: pd.DataFrame, caption: str) -> None:
        pass

    def figure(self, name: str, figure: Figure, source: pd.DataFrame, caption: str) -> None:
        self.figures[name] = figure

    def axes(self, start: str = "") -> Any:
        """Show the figures whose names start so. Where there is none, the notes say why."""
        found = [shown(figure) for name, figure in self.figures.items() if name.startswith(start)]
        if not found:
            raise WorkflowError(" ".join(["There is nothing to draw.", *self.contents.notes]))
        if not found[1:]:
            return found[0]
        return [axes for own in found for axes in (own if isinstance(own, list) else [own])]


@contextmanager
def sketch() -> Iterator[Sketch]:
    # Not rc_context, which would also undo what a notebook sets as it draws its first figure.
    own = {key: mpl.rcParams[key] for key in LOOK}
    try:
        yield Sketch()
    finally:
        mpl.rcParams.update(own)
