"""Cell types and clusters against expert gates, through the workflow, with the gates hidden.

    python benchmarks/cell_types.py FOLDER [--peers PYTHON] [--seeds 3]

PYTHON has `flowsom` and `scyan`, which get the same cells and values. Their results are kept in
FOLDER. CYTOVI_TEST_DATA names the public data.
"""

import argparse
import os
import subprocess
import sys
import time
from itertools import combinations
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import yaml
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import adjusted_rand_score

from cytovi_workflow import read_fcs
from cytovi_workflow.config.populations import Naming
from cytovi_workflow.core.markers import marker_name
from cytovi_workflow.populations.definitions import BUILT_IN
from cytovi_workflow.populations.finding import fit_gating, gate_cells

SETS = ["himc_pbmc", "liu_pbmc", "samusik_marrow", "nilsson_rare"]
TRANSFORMED = ["liu_pbmc", "samusik_marrow"]
SMALLEST_GATE, CONFIDENT = 10, 0.5


def f1_table(gates: pd.Series, found: pd.Series) -> pd.DataFrame:
    """Gates by populations, among gated cells."""
    both = pd.crosstab(gates.to_numpy(), found.astype(str).to_numpy())
    sizes = both.sum(axis=1)
    return (2 * both / (sizes.to_numpy()[:, None] + both.sum().to_numpy()))[sizes >= SMALLEST_GATE]


def hungarian(gates: pd.Series, found: pd.Series) -> float:
    table = f1_table(gates, found).to_numpy()
    return table[linear_sum_assignment(table, maximize=True)].sum() / len(table)


def macro(gates: pd.Series, found: pd.Series) -> float:
    table = f1_table(gates, found)
    return np.mean([table.at[gate, gate] if gate in table else 0 for gate in table.index])


def many_to_one(gates: pd.Series, found: pd.Series) -> float:
    found = found.astype(str)
    return macro(gates, found.map(pd.crosstab(found.to_numpy(), gates.to_numpy()).idxmax(axis=1)))


def stem_cells(gates: pd.Series, *found: pd.Series) -> float:
    return max(f1_table(gates.fillna("other"), own).loc["HSC"].max() for own in found)


def authors_table(data: Path) -> pd.DataFrame:
    """Types by markers, with 1 for positive and -1 for negative."""
    var = read_fcs(data / "liu_pbmc/fcs/PBMC_1.fcs").var
    names = dict(zip(var["channel"], map(marker_name, var["marker"]), strict=True))
    return pd.read_csv(data / "liu_pbmc/marker_table.csv", index_col=0).rename(columns=names)


def write_definitions(signs: pd.DataFrame, path: Path) -> Path:
    sides = {"positive": 1, "negative": -1}
    listed = {
        side: signs.eq(sign).apply(lambda row: ", ".join(row.index[row]), axis=1)
        for side, sign in sides.items()
    }
    pd.DataFrame(listed).to_csv(path, sep="\t", index_label="cell_type")
    return path


def analysed(data: Path, folder: Path, **config: object) -> anndata.AnnData:
    """The first sample of a finished run, which is the gated one, with its gates in `obs`."""
    sheet = pd.read_csv(data / "samples.tsv", sep="\t")
    folder.mkdir(parents=True, exist_ok=True)
    hidden = sheet[["sample", "batch"]].assign(file=[data / name for name in sheet["file"]])
    hidden.to_csv(folder / "samples.tsv", sep="\t", index=False)
    config |= {"transform": {"method": "none"}} if data.name in TRANSFORMED else {}
    (folder / "config.yaml").write_text(yaml.safe_dump({"samples": "samples.tsv"} | config))
    target = f"results/samples/{sheet['sample'][0]}.h5ad"
    command = [sys.executable, "-m", "cytovi_workflow", "run", folder, target, "--cores", "1"]
    subprocess.run(command, check=True, capture_output=True)
    cells = anndata.read_h5ad(folder / target)
    gates = pd.read_csv(data / sheet["labels"][0])["label"].replace("unlabelled", np.nan)
    cells.obs["gate"], cells.obs["top_up"] = gates.to_numpy()[cells.obs["event"]], False
    return cells


def peer(cells: anndata.AnnData, table: Path | str, target: Path) -> list[tuple[pd.Series, float]]:
    """Per seed, the populations and the processor seconds."""
    if given.peers and not target.exists():
        cells.to_df().to_csv(source := target.with_suffix(".cells"), index=False)
        script = Path(__file__).with_name("cell_type_peers.py")
        subprocess.run([given.peers, script, source, table, str(given.seeds), target], check=True)
    found = pd.read_csv(target, dtype=str) if target.exists() else {}
    return [(own[:-1].fillna("none"), float(own.iloc[-1])) for _, own in found.items()]


def gated(cells: anndata.AnnData, table: Path) -> tuple[np.ndarray, np.ndarray]:
    gating = fit_gating(cells, Naming(definitions=table))
    codes, confidence = gate_cells(cells, gating)
    return np.array([name.cell_type for name in gating.names])[codes], confidence


def deleted(cells: anndata.AnnData, table: Path, scratch: Path) -> pd.DataFrame:
    """Per type without subtypes: the share of its cells that another takes once it is deleted."""
    rows, before = pd.read_csv(table, sep="\t", comment="#"), gated(cells, table)[0]
    shares = {}
    for name in rows["cell_type"].unique():
        if (own := before == name).sum() >= 30 and name not in set(rows.get("parent", [])):
            rows[rows["cell_type"] != name].to_csv(scratch, sep="\t", index=False)
            after, confidence = (part[own] for part in gated(cells, scratch))
            parents = {"unassigned", *rows.get("parent", [])}
            taken = ~(np.isin(after, list(parents)) | pd.Series(after).str.endswith(", other"))
            shares[name] = taken.mean(), (taken & (confidence >= CONFIDENT)).mean()
    return pd.DataFrame(shares, ["named", "confidently"]).T


def measure(data: Path) -> list[tuple]:
    name, folder, rows, types = data.name, given.folder / data.name, [], []
    for seed in range(given.seeds):
        cells = analysed(data, folder, seed=seed)
        obs, gates = cells.obs, cells.obs["gate"]
        types.append(obs["cell_type"].astype(str))
        if name == "nilsson_rare":
            rows += [("stem cells", "ours", stem_cells(gates, obs["cell_type"], obs["cluster"]))]
            continue
        rows += [("Hungarian", "ours", hungarian(gates, obs["cell_type"]))]
        rows += [("many-to-one", "ours", many_to_one(gates, obs["cluster"]))]
        rows += [("clusters", "ours", len(obs["cluster"].cat.categories))]
    rows += [("seed ARI", "ours", adjusted_rand_score(*pair)) for pair in combinations(types, 2)]
    for found, _ in peer(cells, "-", folder / "flowsom.csv"):
        scores = {"Hungarian": hungarian, "many-to-one": many_to_one}
        scores = {"stem cells": stem_cells} if name == "nilsson_rare" else scores
        rows += [(what, "FlowSOM", score(gates, found)) for what, score in scores.items()]
    tables = {"built-in": BUILT_IN["mouse" if name == "samusik_marrow" else "human"]}
    if name == "liu_pbmc":
        (signs := authors_table(data.parent)).to_csv(folder / "signs.csv")
        tables["authors'"] = table = write_definitions(signs, folder / "authors.tsv")
        obs = analysed(data, folder, seed=seed, annotation={"markers": str(table)}).obs
        started = time.process_time()
        gated(cells, table)
        rows += [("table seconds", "ours", time.process_time() - started)]
        rows += [("table macro-F1", "ours", macro(gates, obs["cell_type"]))]
        for found, seconds in peer(cells, folder / "signs.csv", folder / "scyan.csv"):
            rows += [("table macro-F1", "Scyan", macro(gates, found))]
            rows += [("table seconds", "Scyan", seconds)]
    for kind, table in tables.items() if name != "nilsson_rare" else []:
        shares = deleted(cells[:: 1 + len(cells) // 25_000].copy(), table, folder / "fewer.tsv")
        print(name, kind, shares.query("confidently > 0.1").round(2), sep="\n")
        rows += [(f"deleted from {kind}, {how}", "ours", x) for how, x in shares.mean().items()]
    return [(name, *row) for row in rows]


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=lambda text: Path(text).resolve())
    parser.add_argument("--peers")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--sets", nargs="+", default=SETS)
    given, public = parser.parse_args(), Path(os.environ["CYTOVI_TEST_DATA"]).resolve()
    results = pd.DataFrame([row for name in given.sets for row in measure(public / name)])
    results.columns = ["set", "score", "method", "value"]
    means = results.pivot_table("value", ["score", "method"], "set")
    print(means.assign(mean=means.mean(axis=1)).round(3).to_string())
