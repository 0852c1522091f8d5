"""How much memory this process has needed."""

import resource
import sys


class Workers:
    megabytes = 0.0
    """The most that forks of this process have held together, beside what they shared with it."""


def peak_megabytes() -> float:
    unit = 2**20 if sys.platform == "darwin" else 2**10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit + Workers.megabytes
