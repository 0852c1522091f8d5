"""Settings for mapping onto a reference."""

from cytovi_workflow.config.base import Settings


class Mapping(Settings):
    """How new samples are placed in a reference."""
