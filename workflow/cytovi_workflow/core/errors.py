"""The one error that users are meant to read."""

from collections.abc import Iterable

UNUSED_GPU = "Warning: there is a GPU that cannot be used, so the model is trained on the CPU."
"""Starts a line in a job's log that the run repeats at its end."""


class WorkflowError(ValueError):
    """Something the user can put right. Steps print its message without a traceback."""


def some(names: Iterable[str], most: int = 5) -> str:
    """Names for a message, cut short."""
    listed = [f"'{name}'" for name in dict.fromkeys(names)]
    return ", ".join(listed[:most]) + (f" and {len(listed) - most} more" if listed[most:] else "")
