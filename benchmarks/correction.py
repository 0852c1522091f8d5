"""Does the default correction keep biology? Faults planted in real cells; means over seeds.

    python benchmarks/correction.py [PART ...] [--seeds 3]

No part trains a model: `corrected` does not depend on one. Needs CYTOVI_TEST_DATA.
"""

import argparse
from collections.abc import Iterator
from itertools import combinations

import numpy as np
import pandas as pd
import planted
from anndata import AnnData
from sklearn.cluster import KMeans
from sklearn.metrics import f1_score

import cytovi_workflow as cw
from cytovi_workflow.benchmark.comparators import cytonorm
from cytovi_workflow.config.model import Recipe
from cytovi_workflow.config.populations import Clustering, Naming
from cytovi_workflow.core.neighbours import NeighbourIndex
from cytovi_workflow.model.inputs import ModelInputs
from cytovi_workflow.populations.finding import find_populations

LEVELS = (np.arange(100) + 0.5) / 100
FEWEST_IN_GATE = 30
NULL_DRAWS = 25
Rows = Iterator[dict[str, object]]


def corrected(cells: AnnData, seed: int) -> np.ndarray:
    inputs = ModelInputs.fit(cells, Recipe(seed=seed))
    return inputs.correction.of_groups(cells.X, inputs.layout.group_codes(cells.obs))[0]


def neighbour_f1(values: np.ndarray, inside: np.ndarray) -> float:
    """How well 15 neighbours tell a population from all other cells."""
    return f1_score(inside, inside[NeighbourIndex(values).search_own(15)[1]].mean(axis=1) > 0.5)


def shifts(seed: int) -> Rows:
    """Cases' CCR6 on CD4 T cells minus controls'; 1 was planted. Targets: 0.95, and 0.75."""
    designs = {"5:1 and 1:5": (planted.CONFOUNDED, False), "own batches": (planted.BALANCED, True)}
    for name, design in designs.items():
        cells = planted.patients(*design, tumour=0, seed=seed)
        t_cells, row = (cells.obs["label"] == "CD4 T").to_numpy(), {"case": name}
        for stage, values in {"measured": cells.X, "corrected": corrected(cells, seed)}.items():
            ccr6 = pd.Series(values[t_cells, cells.var_names.get_loc("CCR6")])
            means = ccr6.groupby(cells.obs["condition"].to_numpy()[t_cells]).mean()
            row[stage] = means["case"] - means["control"]
        yield row


def tumours(seed: int) -> Rows:
    """One patient's tumour: its CD8 above normal B cells'. Targets: 0.9 kept, and 0.8."""
    for name, own_batches in {"two batches": False, "own batches": True}.items():
        cells = planted.patients(planted.BALANCED, own_batches, tumour=0.57, seed=seed)
        values, label = corrected(cells, seed), cells.obs["label"].to_numpy()
        before, after = (
            (x[label == "tumour"].mean(0) - x[label == "B"].mean(0))[cells.var_names.get_loc("CD8")]
            for x in (cells.X, values)
        )
        found = neighbour_f1(values, label == "tumour")
        yield {"case": name, "measured": before, "corrected": after, "kept": after / before} | {
            "kNN F1": found
        }


def private(seed: int) -> Rows:
    """kNN F1 of a population that only one batch has. Target: within 0.03 of the measured."""
    for task, label, home in [
        ("deep", "B", "A"),
        ("deep", "CD8 T", "B"),
        ("deep", "Monocyte", "A"),
        ("hipc_p2", "CD8 Naive", "Yale"),
        ("hipc_p2", "CD4 Effector Memory", "Stanford"),
        ("hipc", "CD8 Effector", "Yale"),
    ]:
        obs = (cells := planted.load(task)).obs
        cells = cells[obs["label"].notna() & ((obs["label"] != label) | (obs["batch"] == home))]
        stages = {"measured": np.array(cells.X), "corrected": corrected(cells.copy(), seed)}
        inside = (cells.obs["label"] == label).to_numpy()
        yield {"case": f"{task}, {label}"} | {n: neighbour_f1(x, inside) for n, x in stages.items()}


def _distance(values: np.ndarray, batch: np.ndarray, parts: list[np.ndarray]) -> float:
    """Earth mover's distance between batches: the mean over markers, pairs and `parts`."""
    found = []
    for part in parts:
        runs = [values[part & (batch == code)] for code in np.unique(batch)]
        if min(map(len, runs)) >= FEWEST_IN_GATE:
            curves = [np.quantile(run, LEVELS, axis=0) for run in runs]
            found += [np.abs(one - other).mean() for one, other in combinations(curves, 2)]
    return float(np.mean(found))


def _cytonorms(cells: AnnData, seed: int) -> Iterator[np.ndarray]:
    batch, control = cells.obs["batch"].cat.codes.to_numpy(), cytonorm.control_cells(cells.obs)
    values = cells.X.astype(float)
    yield cytonorm.normalise(values, batch, control, 0 * batch)
    for count in (3, 5, 10):
        cluster = cytonorm.metaclusters(values, batch, control, count, seed)
        yield cytonorm.normalise(values, batch, control, cluster)


def replicates(seed: int) -> Rows:
    """Distance between runs of the specimens that are no anchor. Target: 0.75 of CytoNorm's."""
    ptlg, hipc = planted.load("ptlg"), planted.load("hipc_two_centres").copy()
    hipc.X /= hipc.X.std(axis=0)
    # It has no gates, so clusters of the measured values stand in.
    ptlg.obs["label"] = KMeans(7, n_init=1, random_state=0).fit_predict(ptlg.X)
    for name, cells, column in [
        ("ptlg", ptlg.copy(), "control"),
        ("ptlg, 3 x the effect", planted.with_gains(ptlg, 0.75, seed), "control"),
        ("hipc, in s.d.", hipc, "donor"),
    ]:
        specimen, label = cells.obs[column].cat.codes.to_numpy(), cells.obs.pop("label")
        cells.obs["anchor"] = np.where(specimen == 0, "control", "")
        whole = [specimen == code for code in range(1, specimen.max() + 1)]
        gates = [part & (label == gate).to_numpy() for part in whole for gate in label.unique()]
        results = [cells.X, corrected(cells, seed), *_cytonorms(cells, seed)]
        for scope, parts in {"whole samples": whole, "within gates": gates}.items():
            before, ours, *theirs = (
                _distance(x, cells.obs["batch"].values, parts) for x in results
            )
            row = {"case": f"{name}, {scope}", "measured": before, "corrected": ours}
            yield row | {"CytoNorm's best": min(theirs), "ratio": ours / min(theirs)}


def zeros(seed: int) -> Rows:
    """krieg_pd1, in percent of all values; and CD3's mean in Data29, where it has no signal."""
    cells = planted.load("krieg")
    batch, silent = cells.obs["batch"].cat.codes.to_numpy(), cells.obs["batch"] == "Data29"
    theirs = cytonorm.normalise(cells.X.astype(float), batch, batch >= 0, 0 * batch)
    stages = {"measured": cells.X, "corrected": corrected(cells, seed), "CytoNorm": theirs}
    for name, values in stages.items():
        yield {
            "case": name,
            "negative": 100 * (values < 0).mean(),
            "zeros moved": 100 * ((cells.X == 0) & (values != 0)).mean(),
            "CD3": values[silent, cells.var_names.get_loc("CD3")].mean(),
        }


def null(seed: int) -> Rows:
    """Share of random `condition`s of krieg_pd1's donors with a discovery. Target: 0.08."""
    rng, cells = np.random.default_rng(seed), planted.load("krieg").copy()
    sample, real = cells.obs["sample"].cat.codes.to_numpy(), cells.obs["batch"].copy()
    for _ in range(NULL_DRAWS):
        for name, batch in {"two batches": real, "own batches": cells.obs["sample"]}.items():
            cells.obs["batch"] = batch
            cells.obs["condition"] = rng.permutation(["x", "y"] * 15)[sample]
            # Without a shared batch the condition is not used, so the populations stay the same.
            if name == "two batches" or name not in cells.uns:
                cells.layers["corrected"] = cells.obsm["X_CytoVI"] = corrected(cells, seed)
                find_populations(cells, Naming(), Clustering(cells=6000), seed)
                cells.uns[name] = cells.obs["cluster"].copy()
            cells.obs["cluster"] = cells.uns[name]
            result = cw.tl.compare(cells, "condition", test="x", populations="cluster")
            tables = {"abundance": result.abundance, "state": result.state}
            yield {"case": name} | {n: (t["fdr"] < 0.05).any() for n, t in tables.items()}


PARTS = {part.__name__: part for part in (shifts, tumours, private, replicates, zeros, null)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", choices=list(PARTS))
    parser.add_argument("--seeds", type=int, default=3)
    given = parser.parse_args()
    for chosen in given.parts or PARTS:
        rows = pd.DataFrame([row for seed in range(given.seeds) for row in PARTS[chosen](seed)])
        table = rows.groupby("case", sort=False).mean().astype(float).round(3)
        print(f"\n{chosen}. {PARTS[chosen].__doc__}\n{table.to_string()}", flush=True)
