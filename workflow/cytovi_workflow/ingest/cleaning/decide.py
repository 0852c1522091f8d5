"""Decide the cleaning rules of a cohort, from a few thousand events of each file."""

from collections.abc import Sequence

from cytovi_workflow.ingest.cleaning.rules import Rules
from cytovi_workflow.ingest.plan import Plan


def decide(files: Sequence[Plan]) -> list[Rules]:
    """The rules of each file."""
    return [Rules() for _ in files]


def describe(rules: Sequence[Rules]) -> list[str]:
    """Lines for the printed plan."""
    return []
