"""When two spellings are one marker."""

import re


def marker_key(name: str) -> str:
    """Equal for all spellings of one marker."""
    return re.sub(r"[\W_]", "", name).casefold()
