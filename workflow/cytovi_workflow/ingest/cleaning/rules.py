"""What the cohort's values decide about cleaning a file. The Snakefile may import this."""

from pydantic import BaseModel


class Rules(BaseModel, frozen=True):
    """Decisions, not fitted numbers, so that a new sample seldom changes those of the others.

    Channels are named by their detectors.
    """

    off_scale: tuple[str, ...] = ()
    """Markers with a population at the top of their range, whose events there always stay."""
    smallest_cells: float | None = None
    """Their log2 forward scatter, to a quarter, if some files have too few of them to tell."""
    dye: str | None = None
    """The channel that shows dead cells."""
    is_faint: bool = False
    """Whether its dead cells are only a few times as bright as the live ones."""
    is_blurred: bool = False
    """Whether live and dead cells overlap, so that a shallow valley counts in every file."""
    spill_into_dye: tuple[str, ...] = ()
    """Markers whose light reaches that channel, and is taken out before it is read."""
    doubts: tuple[str, ...] = ()
    """Why a channel that is named like a viability dye is not used as one."""
