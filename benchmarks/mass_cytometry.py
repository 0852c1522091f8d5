"""Bead normalisation, debarcoding and spillover, on faults planted in real CyTOF events.

python benchmarks/mass_cytometry.py DATA_FOLDER
"""

import sys
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import nnls

from cytovi_workflow.config.cleaning import Cleaning
from cytovi_workflow.config.ingest import Transform
from cytovi_workflow.formats.source import Source, open_source
from cytovi_workflow.ingest.channels import assign_channels
from cytovi_workflow.ingest.mass.barcodes import debarcode
from cytovi_workflow.ingest.mass.counts import CountCompensator
from cytovi_workflow.ingest.mass.spillover import spill_matrix
from cytovi_workflow.ingest.planning.cohort import plan_cohort
from cytovi_workflow.ingest.request import Request
from cytovi_workflow.ingest.sample import ingest_sample
from cytovi_workflow.sheets.barcodes import read_key

DRIFTS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "none": np.ones_like,
    "whole file": lambda t: np.full_like(t, 0.7),
    "steady fall": lambda t: 1 - 0.3 * t,
    "early fall": lambda t: 0.7 + 0.3 * np.exp(-4 * t),
    "dip": lambda t: 1 - 0.3 * np.sin(np.pi * t),
    "jump": lambda t: np.where(t < 0.45, 1, 0.7),
}
PARTS = 5


def in_memory(source: Source, values: np.ndarray) -> Source:
    return replace(source, n_events=len(values), read=lambda start, stop: values[start:stop].copy())


def channels_of(source: Source) -> list:
    return assign_channels(source.detectors, source.stains)[0]


def drift_left(path: Path, events: int | None) -> dict[str, float]:
    """In %: how far the cells of the worst fifth of a run are from those without the drift.

    With `events`, the run is as long as that, drawn from the file's events with replacement.
    """
    source = open_source(path)
    raw, channels = source.read(0, source.n_events), channels_of(source)
    if events:
        raw = raw[np.random.default_rng(0).integers(len(raw), size=events)]
        raw[:, 0] = np.arange(events)
    clock = (raw[:, 0] - raw[:, 0].min()) / np.ptp(raw[:, 0])
    is_mass = [channel.mass is not None for channel in channels]
    files = {
        name: in_memory(source, np.where(is_mass, raw * drift(clock)[:, None], raw))
        for name, drift in DRIFTS.items()
    }
    settings = {"cleaning": Cleaning(automatic=False), "transform": Transform(normalise=True)}
    requests = {name: Request(file=name, **settings) for name in files}
    plans = plan_cohort(requests, lambda request: files[request.file]).samples
    totals = {}
    for name, request in requests.items():
        kept, _ = ingest_sample(request, plans[name], open_file=lambda own: files[own.file])
        part = np.minimum(clock[kept.event] * PARTS, PARTS - 1).astype(int)
        totals[name] = np.bincount(part, np.sinh(kept.values).sum(1))
    clean = totals.pop("none")
    return {name: 100 * np.abs(own / clean - 1).max() for name, own in totals.items()}


def known_cells(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    """Real events whose three brightest barcodes are each over 5 times any other, and the code."""
    source, key = open_source(folder / "fcs/barcoded.fcs"), read_key(folder / "barcode_key.csv")
    values = source.read(0, source.n_events)
    ordered = np.sort(values[:, 2:8], axis=1)
    is_clear = ordered[:, 3] > np.maximum(5 * ordered[:, 2], 30)
    stained = (values[:, 2:8] >= ordered[:, 3:4])[is_clear]
    return values[is_clear], (stained[:, None] == list(key.codes.values())).all(2).argmax(1)


def pools(folder: Path) -> pd.DataFrame:
    source, key = open_source(folder / "fcs/barcoded.fcs"), read_key(folder / "barcode_key.csv")
    (cells, codes), rng = known_cells(folder), np.random.default_rng(0)
    even, rows = np.ones(20), {}
    designs = {
        "even": (even, 1, 0),
        "1000-fold unequal": (np.geomspace(1, 1000, 20), 1, 0),
        "15 of 20 absent": (np.arange(20) < 5, 1, 0),
        "a third as bright": (even, 1 / 3, 0),
        "channels 10-fold apart": (even, np.geomspace(0.1, 1, 6), 0),
        "background of 100 counts": (even, 1, 100),
    }
    for name, (shares, gains, background) in designs.items():
        weights = shares[codes] / shares[codes].sum()
        single, one, other = (
            rng.choice(len(cells), n, p=weights) for n in (40_000, 10_000, 10_000)
        )
        is_mixed = codes[one] != codes[other]
        pool = np.concatenate([cells[single], (cells[one] + cells[other])[is_mixed]])
        pool[:, 2:8] = pool[:, 2:8] * gains + rng.gamma(4, background / 4, (len(pool), 6))
        truth = np.r_[codes[single], np.full(is_mixed.sum(), -2)]
        found = debarcode(pool, channels_of(source), key).codes
        rows[name] = {
            "assigned events right": np.mean((found == truth)[found >= 0]),
            "doublets rejected": np.mean(found[truth < 0] < 0),
            "single cells kept": np.mean((found == truth)[truth >= 0]),
            "given to absent samples": np.mean(np.isin(found, np.flatnonzero(shares == 0))),
        }
    return 100 * pd.DataFrame(rows).T


def spill_left(counts: np.ndarray, own: np.ndarray) -> np.ndarray:
    """In %, stains by other channels: the mean that is left there, over the stain's own."""
    means = np.array([counts[own == n].mean(0) for n in np.unique(own)])
    shares = 100 * (means - np.median(means, 0)) / means.max(1, keepdims=True)
    return shares[shares < 50]


def spillover(folder: Path) -> dict[str, float]:
    """The matrix from half of the control's events, tried on the other half."""
    source = open_source(folder / "controls/ss_exp.fcs")
    masses = [channel.mass for channel in channels_of(source)]
    beads = source.read(0, source.n_events).astype(float)
    beads = beads[np.sort(beads)[:, -2] < 0.1 * beads.max(1)]
    fitted, held = beads[::2], beads[1::2]
    stained = np.flatnonzero(np.bincount(fitted.argmax(1)) >= 30)
    held = held[np.isin(held.argmax(1), stained)].astype(np.float32)
    matrix = spill_matrix({masses[n]: fitted[fitted.argmax(1) == n] for n in stained}, masses)
    compensator = CountCompensator(list(range(len(masses))), matrix)
    compensator.apply(mended := held.copy())

    raw = open_source(folder / "fcs/mp_cells.fcs").read(0, 5000)
    cells, start = np.tile(raw, (200, 1)), time.process_time()
    compensator.apply(cells)
    ours, start = time.process_time() - start, time.process_time()
    oracle = np.array([nnls(matrix.T, event)[0] for event in raw])
    return {
        "stains": len(stained),
        "largest spill before, %": spill_left(held, held.argmax(1)).max(),
        "largest spill after, %": spill_left(mended, held.argmax(1)).max(),
        "times as fast as scipy": 200 * (time.process_time() - start) / ours,
        "CPU seconds for a million events": ours,
        "largest difference from scipy, counts": np.abs(cells[:5000] - oracle).max(),
        "lowest count": cells.min(),
    }


def main(data: Path) -> None:
    files = [*sorted(data.glob("cytof_beads/fcs/*.fcs")), data / "fcs_corpus/cytofqc/raw_cytof.fcs"]
    for events in (None, 100_000):
        left = {path.stem: drift_left(path, events) for path in files}
        print(f"{events or 'Own'} events", pd.DataFrame(left).T.round(1).to_string(), sep="\n")
    print(pools(data / "cytof_barcodes").round(2).to_string())
    print(pd.Series(spillover(data / "cytof_spillover")).round(3).to_string())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
