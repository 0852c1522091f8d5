"""Simulated CyTOF events whose truth is known."""

from itertools import combinations

import numpy as np

STAINS = {
    "Y89Di": "CD45",
    "In115Di": "CD57",
    "La139Di": "CD66b",
    "Ce140Di": "",
    "Pr141Di": "CD3",
    "Nd142Di": "CD19",
    "Nd143Di": "CD5",
    "Eu151Di": "CD123",
    "Eu153Di": "CD7",
    "Tb159Di": "CD11c",
    "Ho165Di": "CD4",
    "Tm169Di": "CD33",
    "Lu175Di": "CD8",
    "Bi209Di": "CD16",
}
BEADS = {
    "EQ4": ["Ce140Di", "Eu151Di", "Eu153Di", "Ho165Di", "Lu175Di"],
    "EQ6": ["Y89Di", "In115Di", "Ce140Di", "Tb159Di", "Lu175Di", "Bi209Di"],
    "beta": ["La139Di", "Pr141Di", "Tb159Di", "Tm169Di", "Lu175Di"],
}
PALLADIUM = [102, 104, 105, 106, 108, 110]
CODES = np.array([np.isin(range(6), on) for on in combinations(range(6), 3)])
NAMES = [f"{row}{column}" for row in "ABCD" for column in range(1, 6)]


def run_of(events=6000, seed=0, kind="EQ4", share=0.05, drift=np.ones_like):
    """Columns for `float_file`, and which events are beads. `drift` maps 0..1 to a sensitivity."""
    rng = np.random.default_rng(seed)
    is_bead, time = rng.random(events) < share, np.linspace(0, 1, events)
    size, columns = rng.lognormal(0, 0.08, events) * drift(time), {"Time": time * 9e5}
    for detector, stain in (STAINS | {"Ir191Di": "DNA1"}).items():
        is_on = rng.random(events) < (1 if stain == "DNA1" else 0.4 * bool(stain))
        cell = is_on * 300 * rng.lognormal(0, 0.3, events)
        bead = 1500 * (detector in BEADS[kind]) * rng.lognormal(0, 0.04, events)
        columns[f"{detector}:{stain}"] = (np.where(is_bead, bead, cell) + rng.random(events)) * size
    return columns, is_bead


def barcodes_of(codes, rng, table=CODES):
    """Palladium counts of cells with those rows of the table."""
    size = rng.lognormal(np.log(800), 0.4, (len(codes), 1))
    return rng.poisson(size * (table[codes] + 0.005) * np.linspace(1, 0.5, table.shape[1]) + 1.0)


def pool_of(shares, events=6000, seed=0, doublets=0.1, **options):
    """Columns, and each event's row of the key: -1 for beads and for cells of two samples."""
    rng = np.random.default_rng(seed)
    columns, is_bead = run_of(events, seed, **options)
    one, other = rng.choice(len(shares), (2, events), p=shares / np.sum(shares))
    is_two = (rng.random(events) < doublets) & (one != other)
    counts = (barcodes_of(one, rng) + barcodes_of(other, rng) * is_two[:, None]) * ~is_bead[:, None]
    # Named like antibodies, so that only the key can tell.
    columns |= {f"Pd{mass}Di:CD{mass}": counts[:, n] for n, mass in enumerate(PALLADIUM)}
    return columns, np.where(is_two | is_bead, -1, one)


def write_key(path):
    rows = [
        ["Mass ->", *PALLADIUM],
        *([n, *code * 1] for n, code in zip(NAMES, CODES, strict=True)),
    ]
    path.write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
    return str(path)
