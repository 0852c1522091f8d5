"""Decide the cleaning rules of a cohort, from a few thousand events of each file."""

from collections.abc import Sequence

from cytovi_workflow.config.cleaning import Cleaning
from cytovi_workflow.ingest.cleaning.rules import Rules
from cytovi_workflow.ingest.plan import PlannedFile


def decide(examples: Sequence[PlannedFile], settings: Cleaning) -> Rules:
    """The rules of all files with these examples' technology, detectors and roles."""
    return Rules()


def describe(rules: Rules) -> list[str]:
    """Lines for the printed plan."""
    return []
