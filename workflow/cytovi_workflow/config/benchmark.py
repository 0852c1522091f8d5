"""Settings for the benchmarks."""

from cytovi_workflow.config.base import Settings


class Benchmark(Settings):
    """Comparisons with other methods."""
