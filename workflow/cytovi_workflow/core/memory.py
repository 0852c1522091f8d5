"""This process's memory."""

import gc
import resource
import sys
from collections.abc import Iterator
from contextlib import contextmanager


class Workers:
    megabytes = 0.0
    """The most that forks of this process have held together, beside what they shared with it."""


def peak_megabytes() -> float:
    unit = 2**20 if sys.platform == "darwin" else 2**10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit + Workers.megabytes


@contextmanager
def without_collection() -> Iterator[None]:
    """While many small objects are made to stay, the garbage collector only searches them again."""
    before = gc.get_threshold()
    gc.set_threshold(1_000_000)
    try:
        yield
    finally:
        gc.set_threshold(*before)
