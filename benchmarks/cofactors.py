"""Estimated cofactors beside the constant, by how well they keep expert gates apart.

CYTOVI_TEST_DATA=... python benchmarks/cofactors.py

Each gated flow set is scored as acquired, and with every detector's values multiplied by a gain,
as other voltages or another instrument would give. Scores are macro-F1 over the gates.
"""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.metrics import f1_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import scale

from cytovi_workflow.formats.source import Source
from cytovi_workflow.ingest.compensate import align
from cytovi_workflow.ingest.plan import PlannedFile, open_request
from cytovi_workflow.ingest.planning import spill
from cytovi_workflow.ingest.planning.cofactors import CONSTANTS
from cytovi_workflow.ingest.planning.cohort import plan_alone, plan_cohort
from cytovi_workflow.ingest.request import IngestSettings, Request, read_marker_sheet
from cytovi_workflow.sheets.samples import read_samples

DATA = Path(os.environ["CYTOVI_TEST_DATA"])
SETS = {"flowsom_68983": "68983", "nilsson_rare": "Nilsson_rare"}
COHORTS = ["lsrii_activation", "cytodx_aml", "infinityflow_lung", "metacyto_panels"]
CLUSTERS, SEEDS = 40, 10


def compensated(path: Path) -> tuple[Source, np.ndarray]:
    request = Request(file=str(path))
    file = PlannedFile(open_request(request), plan_alone(request))
    values = file.source.read(0, file.source.n_events)
    if file.plan.compensates:
        align(spill.find_matrix(file, request), file.source).apply(values)
    return replace(file.source, keywords={}), values


def scores(shown: np.ndarray, gates: np.ndarray) -> tuple[float, float]:
    """Of each gate's best k-means cluster or clusters, and of a 15-neighbour classifier."""
    shown, names = scale(shown.astype(float)), sorted(set(gates) - {"unlabelled", "Unlabeled"})
    clustered = []
    for seed in range(SEEDS):
        clusters = KMeans(CLUSTERS, n_init=1, random_state=seed).fit_predict(shown)
        table = pd.crosstab(clusters, gates)
        best = (2 * table / np.add.outer(table.sum(axis=1).values, table.sum().values)).max()
        called = table.idxmax(axis=1).to_numpy()[clusters]
        joined = f1_score(gates, called, labels=names, average=None)
        clustered.append(np.maximum(best[names], joined).mean())
    neighbours = KNeighborsClassifier(15, algorithm="brute")
    called = cross_val_predict(neighbours, shown, gates, cv=StratifiedKFold(2))
    return float(np.mean(clustered)), f1_score(gates, called, labels=names, average="macro")


def changes_of_plan(name: str) -> str:
    """How often the last sample to be added changes a cofactor of the others."""
    markers = DATA / name / "markers.csv"
    settings = IngestSettings(rows=read_marker_sheet(str(markers) if markers.exists() else None))
    requests = settings.requests(read_samples(DATA / name / "samples.tsv"))

    def cofactors(without: str | None) -> dict[str, list[float]]:
        plan = plan_cohort({name: one for name, one in requests.items() if name != without})
        return {n: [c.transform["cofactor"] for c in p.markers] for n, p in plan.samples.items()}

    whole = cofactors(None)
    changed = sum(whole | cofactors(last) != whole for last in requests)
    return f"{name}: {changed} of {len(requests)} samples change a cofactor when added last"


def main() -> None:
    print(*map(changes_of_plan, COHORTS), sep="\n")
    rows = []
    for name, stem in SETS.items():
        source, acquired = compensated(DATA / name / f"fcs/{stem}.fcs")
        gates = pd.read_csv(DATA / name / f"labels/{stem}.csv")["label"].to_numpy()
        mixed = 10 ** np.random.default_rng(0).uniform(-1.5, 1.5, acquired.shape[1])
        gains = {"1": 1, "1/16": 1 / 16, "64": 64, "8192": 8192, "1/30 to 30": mixed}
        for label, gain in gains.items():
            values = (acquired * gain).astype(np.float32)
            scaled = replace(source, read=lambda start, stop, v=values: v[start:stop].copy())
            markers = plan_alone(Request(file=name), lambda _, s=scaled: s).markers
            raw = values[:, [channel.column for channel in markers]]
            estimates = np.array([channel.transform["cofactor"] for channel in markers])
            for way, cofactors in {"constant": CONSTANTS["flow"], "estimated": estimates}.items():
                rows.append((name, label, way, *scores(np.arcsinh(raw / cofactors), gates)))
    table = pd.DataFrame(rows, columns=["set", "gain", "cofactors", "clusters", "classifier"])
    print(table.set_index(["set", "gain", "cofactors"]).unstack(sort=False).round(3).to_string())


if __name__ == "__main__":
    main()
