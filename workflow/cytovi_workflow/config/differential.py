"""Settings for comparisons and annotation."""

from cytovi_workflow.config.base import Settings


class Comparison(Settings):
    """One question about the samples."""


class Abundance(Settings):
    """Label-free abundance scores and DA clusters."""


class Expression(Settings):
    """One model-based contrast between groups of cells."""


class Annotation(Settings):
    """Names for clusters."""


class Population(Settings):
    """The cells to analyse again on their own."""
