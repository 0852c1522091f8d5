"""What a flow or mass cytometer records of stained cells."""

from dataclasses import dataclass

import numpy as np

from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.simulate.cohort import SimulatedCells

COFACTORS = {"flow": 500, "cytof": 5, "citeseq": 5}
ARTEFACTS = ["none", "dead", "doublet"]
EVENTS_PER_SECOND = 500
# fmt: off
METALS = [
    "Pr141", "Nd142", "Nd143", "Nd144", "Nd145", "Nd146", "Sm147", "Nd148", "Sm149", "Nd150",
    "Eu151", "Sm152", "Eu153", "Sm154", "Gd155", "Gd156", "Gd158", "Tb159", "Gd160", "Dy161",
    "Dy162", "Dy163", "Dy164", "Ho165", "Er166", "Er167", "Er168", "Tm169", "Er170", "Yb171",
    "Yb172", "Yb173", "Yb174", "Lu175", "Yb176", "Bi209", "Y89", "Cd111", "Cd112", "Cd114",
]
# fmt: on


@dataclass
class ChannelLayout:
    """The channels of a file. Time comes last."""

    detectors: list[str]
    markers: list[str]
    keywords: dict[str, str]


def spillover(size: int) -> np.ndarray:
    """Each dye, a row, leaks into the detectors beside its own, mostly to the red side."""
    leaks = {-1: 0.02, 0: 1.0, 1: 0.12, 2: 0.03}
    return np.sum([share * np.eye(size, k=offset) for offset, share in leaks.items()], axis=0)


def layout(technology: str, markers: list[str]) -> ChannelLayout:
    if technology == "cytof":
        if len(markers) > len(METALS):
            raise WorkflowError(f"A simulated CyTOF panel holds at most {len(METALS)} markers.")
        detectors = [f"{metal}Di" for metal in [*METALS[: len(markers)], "Pt195", "Ir191", "Ir193"]]
        names = [*markers, "Cisplatin", "DNA1", "DNA2", ""]
        return ChannelLayout([*detectors, "Time"], names, {"$CYT": "Simulated CyTOF"})
    dyes = [f"FL{number + 1}-A" for number in range(len(markers) + 1)]
    matrix = [f"{value:g}" for value in spillover(len(dyes)).flat]
    return ChannelLayout(
        [*dyes, "FSC-A", "FSC-H", "SSC-A", "Time"],
        [*markers, "Viability", "", "", "", ""],
        {
            "$CYT": "Simulated flow cytometer",
            "$TIMESTEP": "0.001",
            "$SPILLOVER": ",".join([str(len(dyes)), *dyes, *matrix]),
        },
    )


def acquire(
    technology: str, cells: SimulatedCells, artefact_share: float, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """All channels but time, and each event's index into `ARTEFACTS`."""
    count = len(cells.stained)
    artefact = random.choice(3, count, p=[1 - artefact_share, *[artefact_share / 2] * 2])
    dead, doublet = artefact == 1, artefact == 2
    partner = random.integers(count, size=doublet.sum())
    viability = random.normal(np.where(dead, 4.0, 0.3), 0.25).astype(np.float32)
    signal = COFACTORS[technology] * np.sinh(np.column_stack([cells.stained, viability]))
    signal[doublet, :-1] += signal[partner, :-1]
    if technology == "cytof":
        dna = (1 + doublet[:, None]) * random.lognormal(0, 0.08, (count, 1)) * [400, 700]
        ions = random.poisson(np.column_stack([signal.clip(0), dna]))
        # The instrument's software spreads each count over the interval below it.
        return (ions - random.random(ions.shape)).clip(0), artefact
    area = cells.scatter.copy()
    area[dead, 0] *= 0.7
    height = 0.8 * area[:, 0] * random.lognormal(0, 0.025, count)
    area[doublet] = 1.9 * area[doublet]
    mixed = signal @ spillover(signal.shape[1]).astype(np.float32)
    return np.column_stack([mixed, area[:, 0], height.astype(np.float32), area[:, 1]]), artefact
