"""The abundance test beside edgeR's quasi-likelihood test, on the authors' gates.

python benchmarks/differential_power.py [--trials 100]    # needs R with edgeR

Simulated donors draw 8,000 cells from a real sample's gates, each with a lognormal donor effect.
One gate of 0.5 to 2% is thinned 2-fold in the second group, or none is.
"""

import argparse
import os
import subprocess
import tempfile
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from cytovi_workflow.analyses.differential.design import designs
from cytovi_workflow.analyses.differential.regression import false_discovery_rate
from cytovi_workflow.analyses.differential.sample_tests import abundance
from cytovi_workflow.config.differential import Comparison

CELLS, SPREAD, FDR = 8000, 0.3, 0.05
LABELS = {"himc_pbmc": "labels/Plate3.csv", "liu_pbmc": "labels/PBMC_1.csv"}
COMPARISON = Comparison(column="group")


def gates(name):
    return pd.read_csv(Path(os.environ["CYTOVI_TEST_DATA"]) / name / LABELS[name])["label"]


def two_groups(donors):
    names = [f"{number:02}" for number in range(2 * donors)]
    blank = [""] * len(names)
    return {
        "sample": names,
        "batch": blank,
        "panel": blank,
        "group": ["0"] * donors + ["1"] * donors,
    }


def targets(shares):
    return np.flatnonzero((shares >= 0.005) & (shares <= 0.02))


def gate_counts(shares, donors, target, fold, variances, rng):
    """Donors by gates."""
    spread = np.full((2 * donors, len(shares)), SPREAD)
    if variances == "by gate":
        spread *= rng.lognormal(0, 0.5, len(shares))
    elif variances == "by group":
        spread *= np.repeat(rng.permutation([2 / 3, 4 / 3]), donors)[:, None]
    weights = shares * rng.lognormal(0, spread)
    weights[donors:, target] /= fold
    return rng.multinomial(CELLS, weights / weights.sum(axis=1, keepdims=True))


def edger(trials):
    """For each array of donors by populations, a table of effect and p."""
    table = pd.concat({number: pd.DataFrame(counts.T) for number, counts in enumerate(trials)})
    with tempfile.TemporaryDirectory() as folder:
        counts, found = Path(folder) / "counts.tsv", Path(folder) / "p.tsv"
        table.droplevel(1).to_csv(counts, sep="\t", index_label="trial")
        subprocess.run(["Rscript", Path(__file__).with_name("edger.R"), counts, found], check=True)
        tests = (
            pd.read_csv(found, sep="\t").set_axis(["effect", "p"], axis=1).set_index(table.index)
        )
    return [tests.loc[number] for number in range(len(trials))]


def measure(name, donors, variances, count):
    shares, rng = gates(name).value_counts(normalize=True).to_numpy(), np.random.default_rng(0)
    (design,) = designs(two_groups(donors), COMPARISON)
    asked = list(product([2, 1], np.resize(targets(shares), count)))
    trials = [gate_counts(shares, donors, gate, fold, variances, rng) for fold, gate in asked]
    ours = [abundance(design, counts, counts.sum(axis=1)) for counts in trials]
    for test, tables in [("ours", ours), ("edgeR", edger(trials))]:
        for (fold, gate), table in zip(asked, tables, strict=True):
            called = false_discovery_rate(table["p"]) <= FDR
            yield {
                "variances": variances,
                "donors": donors,
                "data": name,
                "what": "power" if fold > 1 else "any false",
                "test": test,
                "hit": called[gate] and table["effect"][gate] < 0 if fold > 1 else called.any(),
            }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100)
    settings = product(LABELS, [3, 4, 6, 8], ["equal", "by gate", "by group"])
    trials = parser.parse_args().trials
    found = pd.DataFrame(row for setting in settings for row in measure(*setting, trials))
    table = found.pivot_table("hit", ["variances", "donors"], ["what", "data", "test"])
    print(table.round(3).to_string())
