"""A tissue: populations, each a path through marker space, in arcsinh units."""

import zlib
from dataclasses import dataclass, field

import numpy as np

STEPS = 128
PROGRESS = np.linspace(0, 1, STEPS)
NEGATIVE = 0.2


def stream(seed: int, *names: str) -> np.random.Generator:
    """A generator of its own for each named thing, so that adding one changes no other."""
    return np.random.default_rng([seed, *(zlib.crc32(name.encode()) for name in names)])


def switch(progress: np.ndarray, at: float, width: float = 0.12) -> np.ndarray:
    """A smooth step from 0 to 1."""
    return 1 / (1 + np.exp((at - progress) / width))


@dataclass(frozen=True)
class Phenotype:
    name: str
    share: float
    levels: dict[str, float | tuple[float, float]] = field(default_factory=dict)
    """Per marker that is not negative: its level, or its levels at the two ends of a continuum."""
    scatter: tuple[float, float] = (60_000, 20_000)

    def path(self, markers: list[str], seed: int) -> np.ndarray:
        """Steps by markers. Each marker changes at its own point of the continuum."""
        columns = []
        for marker in markers:
            start, end = np.broadcast_to(self.levels.get(marker, NEGATIVE), 2)
            at = stream(seed, "switch", marker).uniform(0.35, 0.65)
            columns.append(start + (end - start) * switch(PROGRESS, at))
        return np.column_stack(columns)


@dataclass(frozen=True)
class Tissue:
    markers: list[str]
    """The backbone comes first."""
    backbone: int
    populations: list[Phenotype]
    """Several may share a name, as kappa and lambda B cells do."""
    paths: np.ndarray
    """Populations by steps by markers."""
    pseudotime: np.ndarray
    """Populations by steps: the position along the continuum."""
    donor_spread: float = 0.25
    """Standard deviation between donors of a population's log share."""

    @property
    def names(self) -> list[str]:
        return [population.name for population in self.populations]


def tissue_of(
    populations: list[Phenotype],
    named: list[str],
    n_markers: int,
    backbone: int,
    seed: int,
) -> Tissue:
    """Markers beyond the named ones are expressed by a random third of the populations."""
    markers = named[:n_markers] + [f"M{i + 1:03}" for i in range(len(named), n_markers)]
    paths = []
    for population in populations:
        levels = dict(population.levels)
        for marker in markers[len(named) :]:
            random = stream(seed, "level", population.name, marker)
            if random.random() < 1 / 3:
                levels[marker] = (random.uniform(1, 4), random.uniform(1, 4))
        paths.append(Phenotype(population.name, population.share, levels).path(markers, seed))
    pseudotime = np.tile(PROGRESS, (len(populations), 1))
    return Tissue(markers, backbone, populations, np.stack(paths), pseudotime)
