"""The search for compensation errors: what it says of real files, and of errors planted in them.

CYTOVI_TEST_DATA=... python benchmarks/compensation_errors.py

An error is planted between a random pair of markers. It is visible if, in the source's brightest
2% of cells, it is over twice the target's own median and five times the width of its negatives.
"""

import os
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

from cytovi_workflow.ingest.cleaning.signals import thinned
from cytovi_workflow.ingest.controls.leftover import find_leftovers
from cytovi_workflow.ingest.planning.cohort import plan_cohort
from cytovi_workflow.ingest.request import IngestSettings, read_marker_sheet
from cytovi_workflow.ingest.sample import ingest_sample
from cytovi_workflow.ingest.transforms import invert
from cytovi_workflow.report.sections.spectra import EVENTS_PER_FILE, MOST_FILES
from cytovi_workflow.sheets.samples import read_samples

DATA = Path(os.environ["CYTOVI_TEST_DATA"])
PLANTED_IN = ["aurora_ilt", "flowsom_68983", "infinityflow_lung", "lsrii_activation"]
OTHERS = ["cytodx_aml", "flowcap_aml_tubes", "hipc_tcell", "metacyto_panels", "nilsson_rare"]
ERRORS, TRIALS = [-0.2, -0.1, -0.05, -0.02, 0.02, 0.05, 0.1, 0.2], 50


def linear_files(name: str) -> list[pd.DataFrame]:
    sheet = DATA / name / "markers.csv"
    settings = IngestSettings(rows=read_marker_sheet(str(sheet) if sheet.is_file() else None))
    samples = read_samples(DATA / name / "samples.tsv")[:MOST_FILES]
    if name == "aurora_ilt":
        samples = [
            s.model_copy(update={"file": s.file.replace("/fcs/", "/vendor/")}) for s in samples
        ]
    requests, files = settings.requests(samples), []
    for sample, plan in plan_cohort(requests).samples.items():
        if plan.is_fluorescence:
            values = thinned(ingest_sample(requests[sample], plan)[0].values, EVENTS_PER_FILE)
            own = zip(plan.markers, values.T, strict=True)
            files.append(pd.DataFrame({c.name: invert(v, c.transform) for c, v in own if c.is_raw}))
    return [file for file in files if file.shape[1] > 1]


def plant(file: pd.DataFrame, error: float, rng: np.random.Generator) -> dict[str, float]:
    values = file.to_numpy(copy=True)
    source, target = rng.choice(file.shape[1], 2, replace=False)
    before = {one[:2] for one in find_leftovers(values)}
    bright = np.median(values[values[:, source] > np.quantile(values[:, source], 0.98)], 0)
    width = np.ptp(np.quantile(values[:, target], [0.03, 0.25]))
    values[:, target] += error * values[:, source]
    new = {one[:2] for one in find_leftovers(values)} - before
    return {
        "error": error,
        "visible": abs(error) * bright[source] > max(5 * width, 2 * bright[target]),
        "named": (source, target) in new,
        "another pair named": bool(new - {(source, target)}),
    }


if __name__ == "__main__":
    trials, rng = [], np.random.default_rng(0)
    for name in PLANTED_IN + OTHERS:
        files = linear_files(name)
        alarms = Counter(
            f"{file.columns[one.source]} into {file.columns[one.target]}"
            for file in files
            for one in find_leftovers(file.to_numpy())
        )
        print(f"{name}: {len(files)} files, {dict(alarms)}")
        for error in ERRORS * TRIALS if name in PLANTED_IN else []:
            trials.append(plant(files[rng.integers(len(files))], error, rng))
    table = pd.DataFrame(trials)
    seen = table[table["visible"]].groupby("error")["named"].mean().rename("named, if visible")
    print(table.groupby("error").mean().join(seen).round(2).to_string())
