"""Run the clinical, cross-technology and RNA analyses on the public data in CYTOVI_TEST_DATA.

python benchmarks/public_analyses.py FOLDER cytodx    # or metacyto, or citeseq and then stock
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import yaml
from scipy.spatial import KDTree
from sklearn.metrics import roc_auc_score

from cytovi_workflow.analyses.rna.impute import RnaImputer

DATA = Path(os.environ["CYTOVI_TEST_DATA"]).resolve()
SCATTER = {"FSC-A": "FSC-A", "SSC-A": "SSC-A"}
GENES = ["CD3D", "MS4A1", "CD14", "NKG7"]


def sheet_of(name: str) -> pd.DataFrame:
    sheet = pd.read_csv(DATA / name / "samples.tsv", sep="\t").drop(columns="n_events")
    return sheet.assign(file=[DATA / name / file for file in sheet["file"]])


def analyse(
    folder: Path, sheet: pd.DataFrame, scatter: dict[str, str], target: str, **config: object
) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    sheet.to_csv(folder / "samples.tsv", sep="\t", index=False)
    if scatter:
        markers = pd.DataFrame(scatter.items(), columns=["channel", "marker"]).assign(role="marker")
        markers.to_csv(folder / "markers.tsv", sep="\t", index=False)
        config["markers"] = "markers.tsv"
    (folder / "config.yaml").write_text(yaml.safe_dump(config | {"samples": "samples.tsv"}))
    snakefile = Path(__file__).parents[1] / "Snakefile"
    command = [sys.executable, "-m", "snakemake", target, "-s", snakefile, "-c1", "-d", folder]
    subprocess.run([*command, "--configfile", folder / "config.yaml", "-q"], check=True)
    return folder / "results"


def cytodx(folder: Path) -> None:
    # No population is known, so the tree sees every cluster's share. A file has only 500 events.
    clinical = {
        "column": "cluster",
        "min_events": 1,
        "outcome": {"column": "condition", "positive": "aml", "split": "split"},
    }
    scatter = {"FS Lin": "FSC", "SS Log": "SSC"}
    results = analyse(folder, sheet_of("cytodx_aml"), scatter, "clinical", clinical=clinical)
    print(pd.read_csv(results / "clinical/classifier.tsv", sep="\t").to_string(index=False))


def metacyto(folder: Path) -> None:
    sheet = sheet_of("metacyto_panels")
    # The two flow panels come from instruments with different gains.
    results = analyse(folder, sheet, SCATTER, "results/work/cells.h5ad", scaling={"by": "panel"})
    cells = anndata.read_h5ad(results / "work/cells.h5ad")
    print("Backbone:", ", ".join(cells.var_names[cells.var["backbone"]]))
    values = cells[cells.obs["technology"] == "cytof"].to_df("imputed")
    monocyte = (values["CD33"] > 3) & (values["CD14"] > 2) & (values["CD3"] < 2)
    t_cell = (values["CD3"] > 2.5) & (values["CD14"] < 1)
    gated = monocyte | t_cell
    for name in SCATTER:
        print(
            f"Imputed {name} in CyTOF: median {values[name][monocyte].median():.0f} in "
            f"{monocyte.sum()} monocytes and {values[name][t_cell].median():.0f} in {t_cell.sum()} "
            f"T cells; AUC {roc_auc_score(monocyte[gated], values[name][gated]):.2f}"
        )


def citeseq(folder: Path) -> None:
    sequenced = {"sample": "pbmc10k", "file": DATA / "citeseq_pbmc10k/pbmc10k.h5ad", "batch": "10x"}
    cytof = sheet_of("cytonorm_ptlg").assign(panel="cytof")
    sheet = pd.concat([cytof, pd.DataFrame([sequenced | {"panel": "citeseq"}])])
    # The CyTOF samples are whole blood, and PBMCs have no granulocytes.
    gates = [{"channel": "CD66", "max": 2.2}, {"channel": "CD45", "min": 2.3}]
    results = analyse(
        folder,
        sheet,
        {},
        "rna",
        rna={"include": GENES},
        training={"adversary": "technology"},
        cleaning={"gates": [gate | {"transformed": True, "panels": ["cytof"]} for gate in gates]},
        # CD19 is bright on every cell of these CyTOF files, and CD15 marks granulocytes.
        model={"encoder_markers": ["CD3", "CD4", "CD8a", "CD14", "CD16", "CD25", "CD45RA", "CD56"]},
    )
    cells = anndata.read_h5ad(results / "work/cells.h5ad")
    rna = anndata.read_h5ad(results / "rna/cohort.h5ad")
    protein = cells[rna.obs["imputed"]].to_df()
    # Gated, all but the T cells, on markers that the model's encoder did not see.
    rules = {
        "T cells": "CD3 > 3",
        "monocytes": "CD33 > 2.5 and CD11c > 1.5",
        "NK cells": "CD7 > 2.5 and CD3 < 1.5",
        "B cells": "HLADR > 2.5 and CD33 < 1.5 and CD11c < 1 and CD123 < 1.5",
    }
    gate = np.select([protein.eval(rule) for rule in rules.values()], list(rules), "other")
    table = (
        rna[rna.obs["imputed"], GENES].to_df().assign(distance=rna.obs["distance"]).groupby(gate)
    )
    print(table.mean().assign(cells=table.size()).round(2).to_string())


def stock(folder: Path) -> None:
    """After `citeseq`. Stock's neighbour search takes over a minute to compile."""
    from scvi.external.cytovi import _utils

    citeseq = anndata.read_h5ad(folder.with_name("citeseq") / "results/rna/citeseq.h5ad")
    held, rest = np.split(np.random.default_rng(0).permutation(citeseq.n_obs), [1000])
    reference, latent = citeseq[rest].copy(), citeseq.obsm["X_CytoVI"]
    imputer = RnaImputer(reference, 20, 0)
    ours = np.concatenate([part for _, part in imputer.chunks(imputer.neighbours(latent[held])[0])])
    imputed = pd.DataFrame(ours, columns=citeseq.var_names)[GENES]
    measured = citeseq[held, GENES].to_df().reset_index(drop=True)
    print(
        "1,000 held-out cells, r with measured RNA:", imputed.corrwith(measured).round(2).to_dict()
    )
    searches = {
        "exact search": lambda known, queries, k: KDTree(known).query(queries, k)[::-1],
        "its own, approximate search": _utils._knn_query,
    }
    for name, search in searches.items():
        _utils._knn_query = search
        theirs, _ = _utils.impute_expr_with_neighbors(
            latent[held], latent[rest], reference.X.toarray(), 20
        )
        equal = np.isclose(ours, theirs, atol=1e-5).all(axis=1).mean()
        pearson = np.corrcoef(ours.ravel(), theirs.ravel())[0, 1]
        print(f"Stock with {name}: {equal:.1%} of cells equal, r {pearson:.5f}", flush=True)


if __name__ == "__main__":
    tasks = {task.__name__: task for task in (cytodx, metacyto, citeseq, stock)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("task", choices=tasks)
    arguments = parser.parse_args()
    tasks[arguments.task](arguments.folder.resolve() / arguments.task)
