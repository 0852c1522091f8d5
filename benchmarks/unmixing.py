"""Unmixing and compensation from controls, against the vendors' results.

CYTOVI_TEST_DATA=... python benchmarks/unmixing.py
"""

import os
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from cytovi_workflow.formats.fcs.write import write_fcs
from cytovi_workflow.formats.source import open_source
from cytovi_workflow.ingest.compensate import from_keywords
from cytovi_workflow.ingest.controls.matrix import Matrix
from cytovi_workflow.ingest.controls.unmixing import seen_through
from cytovi_workflow.ingest.planning.cohort import plan_alone
from cytovi_workflow.ingest.request import Request
from cytovi_workflow.sheets.controls import Control, read_controls

DATA = Path(os.environ["CYTOVI_TEST_DATA"])
AURORA, LSR = DATA / "aurora_ilt", DATA / "lsrii_activation"
GLOW = "Alexa Fluor 405-A"
"""No control is for this detector, so it can be given to their autofluorescence."""


def events(*paths: Path | str) -> pd.DataFrame:
    sources = [open_source(Path(path)) for path in paths]
    tables = [pd.DataFrame(s.read(0, s.n_events), columns=s.detectors) for s in sources]
    return pd.concat(tables, ignore_index=True).astype(float)


def matrix_for(sample: Path, controls: Sequence[Control]) -> Matrix:
    return plan_alone(Request(file=str(sample), controls=controls)).matrix


def spectral(controls: list[Control], matrix: Matrix) -> None:
    dyes, detectors = matrix.dyes[:-1], matrix.detectors
    raw, vendor = (events(*sorted(AURORA.glob(f"paired/*_{x}.fcs"))) for x in ("raw", "vendor"))
    # The vendor's unmixing is linear, so one tube's pairs give its matrix exactly.
    pair = [events(AURORA / f"paired/INF071_{kind}.fcs") for kind in ("raw", "vendor")]
    inverses = {
        "vendor's matrix": np.linalg.lstsq(pair[0][detectors], pair[1][dyes])[0],
        "unweighted": np.linalg.pinv(matrix.spectra)[:, :-1],
        "weighted": matrix.inverse[:, :-1],
    }
    full = events(*AURORA.glob("fcs/*.fcs"))[detectors].to_numpy()
    blank = events(*(c.file for c in controls if c.kind == "unstained"))[detectors].to_numpy()
    stains = [events(c.file)[detectors].to_numpy() for c in controls if c.kind != "unstained"]
    theirs, rows = inverses["vendor's matrix"], {}
    brightest = [own[np.argsort(own @ theirs[:, n])[-100:]] for n, own in enumerate(stains)]

    def width(values: np.ndarray) -> np.ndarray:
        return np.diff(np.quantile(values, [0.025, 0.3], axis=0), axis=0)[0]

    for name, inverse in inverses.items():
        r = pd.DataFrame(raw[detectors].to_numpy() @ inverse, columns=dyes).corrwith(vendor[dyes])
        medians = np.array([np.median(own @ inverse, 0) for own in brightest])
        bias = (medians / np.diag(medians)[:, None])[~np.eye(len(dyes), dtype=bool)]
        rows[name] = {
            "median r": r.median(),
            "lowest r": r.min(),
            "of": r.idxmin(),
            "width, stained": np.median(width(full @ inverse) / width(full @ theirs)),
            "width, unstained": np.median(width(blank @ inverse) / width(blank @ theirs)),
            "bias": np.abs(bias).mean(),
        }
    print(pd.DataFrame(rows).T.infer_objects().round(4).to_string(), end="\n\n")


def speed(matrix: Matrix) -> None:
    cells = events(AURORA / "fcs/INF071.fcs")
    with tempfile.TemporaryDirectory() as folder:
        write_fcs(path := Path(folder, "big.fcs"), [cells.to_numpy()] * 200, list(cells))
        start = time.process_time()
        source = seen_through(matrix, open_source(path))
        source.read(0, source.n_events)
        print(f"{source.n_events:,} events read and unmixed: {time.process_time() - start:.2f} s\n")


def robust_slope(signal: np.ndarray, covariates: np.ndarray) -> float:
    """Huber's regression; the slope on the first covariate."""
    design, weights = np.c_[covariates, np.ones(len(signal))], np.ones(len(signal))
    for _ in range(30):
        fit = np.linalg.solve((design.T * weights) @ design, (design.T * weights) @ signal)
        misfit = np.abs(signal - design @ fit) + 1e-9
        weights = np.minimum(1, 2 * np.median(misfit) / misfit)
    return fit[0]


def conventional() -> None:
    controls, sample = read_controls(str(LSR / "controls.tsv")), LSR / "fcs/Activation_1.fcs"
    stains = [control for control in controls if control.kind != "unstained"]
    with_glow = [c if c in stains else c.model_copy(update={"channel": GLOW}) for c in controls]
    matrices = {
        "acquisition": from_keywords(open_source(sample))[0],
        "controls": matrix_for(sample, controls).spillover,
        "controls and autofluorescence": matrix_for(sample, with_glow).spillover,
    }
    worst = {}
    for name, spillover in matrices.items():
        for control in stains:
            tube = events(control.file)
            tube = tube[tube[spillover.detectors].max(axis=1) < 262_000]
            raw = tube[spillover.detectors]
            gate = (tube["FSC-A"].between(30_000, 100_000) & (tube["SSC-A"] < 50_000)).to_numpy()
            cells = pd.DataFrame(
                raw.to_numpy() @ np.linalg.inv(spillover.matrix), columns=list(raw)
            )
            own, others = cells[control.channel], [c.channel for c in stains if c is not control]
            for measure, rows in {"all events": slice(None), "lymphocyte gate": gate}.items():
                slopes = [
                    robust_slope(cells[x].to_numpy()[rows], own.to_numpy()[rows]) for x in others
                ]
                worst.setdefault((measure, name), {})[control.name] = np.abs(slopes).max()
    print("The steepest slope left in each control")
    print(pd.DataFrame(worst).T.sort_index().round(4).to_string())


if __name__ == "__main__":
    references = read_controls(str(AURORA / "controls.tsv"))
    found = matrix_for(AURORA / "fcs/INF071.fcs", references)
    spectral(references, found)
    speed(found)
    conventional()
