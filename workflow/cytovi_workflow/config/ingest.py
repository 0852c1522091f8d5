"""Settings for reading, compensating, cleaning and exporting files."""

from cytovi_workflow.config.base import Settings


class Transform(Settings):
    """How raw intensities are transformed."""


class Compensation(Settings):
    """Where the spillover matrix comes from."""


class Cleaning(Settings):
    """Which events are removed."""


class Export(Settings):
    """FCS files for FlowJo."""
