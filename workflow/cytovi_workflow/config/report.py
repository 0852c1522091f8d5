"""Settings for the report."""

from cytovi_workflow.config.base import Settings


class Report(Settings):
    """The HTML report."""
