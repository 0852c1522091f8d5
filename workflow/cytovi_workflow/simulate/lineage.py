"""A lineage that branches once, seen through a small backbone and many other markers."""

import numpy as np

from cytovi_workflow.simulate.tissue import (
    NEGATIVE,
    PROGRESS,
    Phenotype,
    Tissue,
    stream,
    switch,
)

BACKBONE = ["CD34", "CD38", "CD45", "CD19", "CD33"]
FATES = ["Lymphoid", "Myeloid"]
BRANCH_POINT = 0.4
# Name, span of pseudotime, and the fate it leads to.
STAGES = [
    ("Stem", 0.0, 0.12, None),
    ("Progenitor", 0.12, BRANCH_POINT, None),
    ("Early lymphoid", BRANCH_POINT, 0.8, "Lymphoid"),
    ("Lymphoid", 0.8, 1.0, "Lymphoid"),
    ("Early myeloid", BRANCH_POINT, 0.8, "Myeloid"),
    ("Myeloid", 0.8, 1.0, "Myeloid"),
]


def marker_names(n_markers: int) -> list[str]:
    return BACKBONE + [f"M{i + 1:03}" for i in range(len(BACKBONE), n_markers)]


def drivers(n_markers: int) -> dict[str, list[str]]:
    """Per fate, the markers that rise on its branch alone."""
    others = marker_names(n_markers)[len(BACKBONE) :]
    return {"Lymphoid": ["CD19", *others[0::34]], "Myeloid": ["CD33", *others[17::34]]}


def _trend(marker: str, time: np.ndarray, driven: bool | None, seed: int) -> np.ndarray:
    """`driven` says whether these cells are on a driver's branch; None for any other marker."""
    random = stream(seed, "trend", marker)
    height, at, kind = random.uniform(2, 3.6), random.uniform(0.1, 0.9), random.integers(5)
    if driven is not None:
        since_branching = np.clip((time - BRANCH_POINT) / (1 - BRANCH_POINT), 0, 1)
        return driven * 3.8 * since_branching ** random.uniform(0.6, 0.9)
    backbone = {
        "CD34": 4.4 * (1 - switch(time, 0.35, 0.13)),
        "CD38": 3.8 * np.exp(-(((time - 0.45) / 0.3) ** 2)),
        "CD45": 0.6 + 3.6 * time,
    }
    rising, passing = switch(time, at, 0.08), np.exp(-(((time - at) / 0.15) ** 2))
    shapes = [rising, 1 - rising, passing, np.zeros_like(time), np.ones_like(time)]
    return backbone.get(marker, height * shapes[kind])


def lineage(n_markers: int, backbone: int, seed: int) -> Tissue:
    markers = marker_names(n_markers)
    fate_of = {marker: fate for fate, names in drivers(n_markers).items() for marker in names}
    populations, paths, pseudotime = [], [], []
    for name, start, end, fate in STAGES:
        time = start + (end - start) * PROGRESS
        trends = [
            _trend(marker, time, fate_of[marker] == fate if marker in fate_of else None, seed)
            for marker in markers
        ]
        populations.append(Phenotype(name, end - start))
        paths.append(NEGATIVE + np.column_stack(trends))
        pseudotime.append(time)
    return Tissue(
        markers, backbone, populations, np.stack(paths), np.stack(pseudotime), donor_spread=0.1
    )
