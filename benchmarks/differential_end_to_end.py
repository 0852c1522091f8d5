"""How often a thinned gate is found: our populations and test, beside FlowSOM with edgeR.

python benchmarks/differential_end_to_end.py FLOWSOM_PYTHON [--trials 50] [--seeds 3]

FLOWSOM_PYTHON is an interpreter that has the package `flowsom`; R with edgeR is needed too. Each
tool finds its populations once per seed, with the gates hidden. Six simulated donors a group are
then drawn from those cells, as in differential_power.py. A hit is a fall at FDR 0.05 in a
population that is at least a quarter the thinned gate.
"""

import argparse
import os
import subprocess
import tempfile
from dataclasses import replace
from itertools import product
from pathlib import Path

import differential_power as power
import numpy as np
import pandas as pd

import cytovi_workflow as cw
from cytovi_workflow.analyses.differential.regression import false_discovery_rate
from cytovi_workflow.analyses.differential.results import Tests
from cytovi_workflow.core.indicators import indicators
from cytovi_workflow.pp._summaries import summarised

DONORS, PURITY = 6, 0.25


def gated_cells(name):
    """The data set's gated file, uncleaned, and its gates."""
    folder = Path(os.environ["CYTOVI_TEST_DATA"]) / name
    sheet = pd.read_csv(folder / "samples.tsv", sep="\t").dropna(subset="labels")
    transform = {"method": "none"} if name == "liu_pbmc" else {}
    with tempfile.NamedTemporaryFile(suffix=".tsv") as own:
        sheet[["sample"]].assign(file=f"{folder}/" + sheet["file"]).to_csv(
            own.name, sep="\t", index=False
        )
        cells = cw.io.read_cohort(own.name, transform=transform, cleaning={"automatic": False})
    return cells, power.gates(name).to_numpy()[cells.obs["event"]]


def flowsom(python, cells, seeds):
    """Its metaclusters, a row per seed."""
    with tempfile.TemporaryDirectory() as folder:
        source, found = Path(folder) / "cells.csv", Path(folder) / "found.csv"
        cells.to_df().to_csv(source, index=False)
        script = Path(__file__).with_name("cell_type_peers.py")
        subprocess.run([python, script, source, "-", str(seeds), found], check=True)
        return pd.read_csv(found).to_numpy()[:-1].T


def measure(cells, gates, theirs, count, rng):
    summaries, in_gate = summarised(cells, None)[1], indicators(gates)
    members = {
        level: cells.obs[[level]].to_numpy(str) == one.groups for level, one in summaries.items()
    }
    members["FlowSOM"] = indicators(theirs)
    # Cells that every tool treats alike are drawn together.
    kinds, kind = np.unique(
        np.column_stack(list(members.values())) > 0, axis=0, return_inverse=True
    )
    by_gate = pd.crosstab(gates, kind.ravel(), normalize="index").to_numpy()
    edges = np.cumsum([one.shape[1] for one in members.values()])[:-1]
    purity = {level: in_gate.T @ one / one.sum(axis=0) for level, one in members.items()}
    shares = in_gate.mean(axis=0)
    asked, trials = list(product([2, 1], np.resize(power.targets(shares), count))), []
    for fold, gate in asked:
        drawn = rng.multinomial(
            power.gate_counts(shares, DONORS, gate, fold, "equal", rng), by_gate
        )
        trials.append(dict(zip(members, np.hsplit(drawn.sum(axis=1) @ kinds, edges), strict=True)))
    peers = power.edger([trial["FlowSOM"] for trial in trials])
    for (fold, gate), trial, peer in zip(asked, trials, peers, strict=True):
        events = trial["FlowSOM"].sum(axis=1)
        counted = {
            level: replace(one, counts=trial[level], events=events)
            for level, one in summaries.items()
        }
        tests = Tests(power.two_groups(DONORS), power.COMPARISON, counted)
        ours = tests.named(tests.distinct(tests.shares))
        ours["purity"] = [
            purity[level][gate, list(summaries[level].groups).index(name)]
            for level, name in zip(ours["level"], ours["population"], strict=True)
        ]
        peer = peer.assign(fdr=false_discovery_rate(peer["p"]), purity=purity["FlowSOM"][gate])
        for tool, table in [("ours", ours), ("FlowSOM + edgeR", peer)]:
            called = table[table["fdr"] <= power.FDR]
            hits = called.query("effect < 0 and purity >= @PURITY") if fold > 1 else called
            what = "power" if fold > 1 else "any false"
            yield {"what": what, "tool": tool, "gate": np.unique(gates)[gate], "hit": len(hits) > 0}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("flowsom_python")
    parser.add_argument("--trials", type=int, default=50, help="for each seed")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    for name in power.LABELS:
        (unnamed, gates), rows = gated_cells(name), []
        for seed, theirs in enumerate(flowsom(options.flowsom_python, unnamed, options.seeds)):
            cw.tl.populations(cells := unnamed.copy(), seed=seed)
            rows += measure(cells, gates, theirs, options.trials, np.random.default_rng(seed))
        table = pd.DataFrame(rows)
        print(name, table.pivot_table("hit", "what", "tool").round(3), sep="\n")
        print(
            table.query("what == 'power'").pivot_table("hit", "gate", "tool").round(2), flush=True
        )
