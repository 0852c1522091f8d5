"""Settings for the optional analyses."""

from cytovi_workflow.config.base import Settings


class Simulation(Settings):
    """Simulated input files."""


class Clinical(Settings):
    """Per-sample clinical read-outs."""


class Rna(Settings):
    """RNA imputed from CITE-seq."""


class Trajectory(Settings):
    """Pseudotime and fates."""
