"""What the cohort's values decide about cleaning a file. The Snakefile may import this."""

from pydantic import BaseModel


class Rules(BaseModel, frozen=True):
    """Decisions, not fitted numbers, so that a new sample seldom changes those of the others."""
