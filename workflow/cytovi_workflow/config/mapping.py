"""Settings for mapping onto a reference."""

from typing import Literal

from pydantic import Field

from cytovi_workflow.config.base import Settings


class Mapping(Settings):
    """How new samples are placed in a reference."""

    method: Literal["adapt", "forward"] = "adapt"
    """`adapt` fits a curve per new batch and marker. `forward` only scales, as the paper does."""
    vote: Literal["weighted", "majority"] = "weighted"
    """`weighted` counts rare labels more. `majority` is the paper's."""
    unknown_above: float | None = Field(default=1.0, gt=0)
    """The novelty above which a cell is labelled `unknown`. `null` labels every cell."""
