"""Settings for removing events."""

from typing import Literal, Self

from pydantic import model_validator

from cytovi_workflow.config.base import Settings


class Gate(Settings):
    """Keep the events within bounds on one channel."""

    channel: str
    """A detector or marker."""
    min: float | None = None
    """Lowest value kept."""
    max: float | None = None
    """Highest value kept."""
    transformed: bool = False
    """Whether the bounds are on the transformed scale, not the instrument's compensated one."""
    panels: list[str] = []
    """The sheet's panels that it applies to. Default: all samples."""

    @model_validator(mode="after")
    def _has_bounds(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("a gate needs `min`, `max` or both")
        if self.min is not None and self.max is not None and self.min >= self.max:
            raise ValueError("a gate's `min` must be below its `max`")
        return self


class Workspace(Settings):
    """Gates drawn in FlowJo 10."""

    file: str
    """The .wsp file. Its samples are matched by file name and number of events."""
    population: str | None = None
    """Keep only this population: its name, or the end of its path, as in `Live/T cells`."""
    labels: list[str] | Literal["leaves"] = []
    """Populations that serve as labels; `leaves` takes those that have no subgates."""


class Cleaning(Settings):
    """Which events are removed. Non-finite events always are."""

    automatic: bool | None = None
    """The default of the seven steps below. Default: on, unless a workspace population is kept."""
    saturated: bool | None = None
    """Remove stray events at the top of a marker's range. A population there is kept."""
    unstable: bool | None = None
    """Remove stretches of time in which the flow rate or the signal jumps."""
    beads: bool | None = None
    """Remove normalisation and counting beads."""
    dna: bool | None = None
    """Remove CyTOF events with next to no DNA."""
    debris: bool | None = None
    """Remove flow events that scatter far less light than the smallest stained cells."""
    doublets: bool | None = None
    """Remove doublets, by pulse shape in flow and by likeness to sums of cells in CyTOF."""
    dead: bool | None = None
    """Remove events bright in a viability dye. `true` trusts the dye whatever its values show."""
    gates: list[Gate] = []
    """Bounds on single channels. An event must pass them all."""
    workspace: Workspace | None = None
    """A FlowJo workspace, for a population to keep, labels and compensation."""

    def runs(self, step: str) -> bool:
        gated_by_hand = self.workspace is not None and self.workspace.population is not None
        choices = (getattr(self, step), self.automatic, not gated_by_hand)
        return next(choice for choice in choices if choice is not None)
