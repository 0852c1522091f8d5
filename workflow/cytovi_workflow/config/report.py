"""Settings for the report."""

from pydantic import Field

from cytovi_workflow.config.base import Names, Settings


class Report(Settings):
    """The HTML report."""

    title: str = Field(default="CytoVI report", max_length=300)
    """The page's heading."""
    cells: int = Field(default=30_000, ge=100)
    """Cells in the interactive UMAP. Wide panels get fewer, to keep the page under 20 MB."""
    biaxial: list[tuple[str, str]] | None = Field(default=None, min_length=1, max_length=24)
    """Marker pairs to plot, such as `[[CD4, CD8]]`. Default: usual gates and the most changed."""
    samples_by: Names = []
    """Columns that colour the view of the samples. Default: the compared ones, batch and donor."""
