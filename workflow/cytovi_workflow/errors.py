"""The one error that users are meant to read."""


class WorkflowError(ValueError):
    """Something the user can put right. Steps print its message without a traceback."""
