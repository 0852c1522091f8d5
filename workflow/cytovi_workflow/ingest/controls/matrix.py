"""What a set of controls measured, as a sample's plan carries it and `results/qc` stores it."""

import numpy as np
from pydantic import BaseModel

from cytovi_workflow.ingest.compensate import Spillover


class Matrix(BaseModel):
    name: str = "all"
    """Of the batch whose controls made it, and so of its stored file."""
    dyes: list[str]
    """The channel that each row's amounts go under. In a spillover matrix, the detectors."""
    markers: list[str]
    """Of each row; blank where no control names it."""
    detectors: list[str]
    spectra: list[list[float]]
    """Dyes by detectors: the signal there, for a signal of 1 in the dye's own detector."""

    @property
    def spillover(self) -> Spillover:
        return Spillover(self.detectors, np.array(self.spectra), "the controls")

    def rows(self) -> list[list[str | float]]:
        """As a table under its header, which `compensation.matrix` reads back."""
        named = zip(self.dyes, self.markers, self.spectra, strict=True)
        return [
            ["dye", "marker", *self.detectors],
            *([dye, marker, *spectrum] for dye, marker, spectrum in named),
        ]
