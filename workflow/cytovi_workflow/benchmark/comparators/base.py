"""What every integration method takes and gives."""

from dataclasses import dataclass, field

import numpy as np
from anndata import AnnData

from cytovi_workflow.benchmark.inputs import shared_markers, shared_values, z_scores
from cytovi_workflow.config.benchmark import Integration
from cytovi_workflow.config.model import Outputs, Recipe, Scaling
from cytovi_workflow.core import keys
from cytovi_workflow.model.scaling import Scaler

COVARIATE = "protected_covariate"


@dataclass(frozen=True)
class Options:
    seed: int = 0
    threads: int = 1
    scaling: Scaling | None = None
    """Replaces the input that the method's authors recommend."""
    recipe: Recipe = field(default_factory=Recipe)
    settings: Integration = field(default_factory=Integration)
    outputs: Outputs = field(default_factory=Outputs)


@dataclass(frozen=True)
class Integrated:
    embedding: np.ndarray
    """Cells by dimensions."""
    before: np.ndarray | None = None
    """The shared markers as the method got them, if it corrects marker values."""
    after: np.ndarray | None = None
    """The same, corrected."""
    matched: float = 1
    """The share of cells that the method embedded by itself."""
    layers: dict[str, np.ndarray] = field(default_factory=dict)
    """CytoVI's, over all markers, as `Options.outputs` asks."""

    def __getitem__(self, rows: np.ndarray) -> "Integrated":
        before, after = (None if part is None else part[rows] for part in (self.before, self.after))
        return Integrated(self.embedding[rows], before, after)


def peer_input(cells: AnnData, options: Options, *, standardised: bool = False) -> np.ndarray:
    """The shared markers in unit range, or as z-scores of that, unless a scaling is asked for."""
    if options.scaling:
        columns = list({keys.TECHNOLOGY: None, options.scaling.by: None})
        apart = cells.obs.reindex(columns=columns, fill_value="all").groupby(columns, observed=True)
        groups, measured = apart.ngroup().to_numpy(), cells.X[:, shared_markers(cells)]
        scaler = Scaler.fit(measured, groups, np.arange(apart.ngroups), options.scaling.method)
        return scaler.scale(measured, groups).astype(float)
    values = shared_values(cells)
    return z_scores(values) if standardised else values
