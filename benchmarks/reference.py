"""Reference mapping: label transfer, unknown cell types, and the time for a large sample.

python benchmarks/reference.py FOLDER [labels unknown tumour speed] [--stock]

Fitted references are kept in FOLDER. All parts but `speed` need CYTOVI_TEST_DATA.
"""

import argparse
import json
import shutil
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import planted
import tasks
import yaml
from anndata import AnnData
from sklearn.metrics import f1_score
from sklearn.neighbors import KNeighborsClassifier

from cytovi_workflow.benchmark.comparators.stock_cytovi import WARM_UP_EPOCHS
from cytovi_workflow.config.analyses import Simulation
from cytovi_workflow.config.mapping import Mapping
from cytovi_workflow.config.model import Outputs, Recipe
from cytovi_workflow.config.populations import Clustering, Naming
from cytovi_workflow.config.root import load_config
from cytovi_workflow.model.cohort_model import CohortModel
from cytovi_workflow.populations.finding import find_populations
from cytovi_workflow.populations.landmarks import lay_out
from cytovi_workflow.reference.adapting import adapt, with_reference_markers
from cytovi_workflow.reference.atlas import Atlas
from cytovi_workflow.reference.building import write_reference
from cytovi_workflow.reference.projection import place
from cytovi_workflow.simulate.cohort import Cohort
from cytovi_workflow.simulate.design import Specimen, crossed_design, write_sheet
from cytovi_workflow.simulate.files import write_specimen
from cytovi_workflow.simulate.memory import simulate_cells

SNAKEFILE = Path(__file__).resolve().parent.parent / "Snakefile"
PAPER = load_config({"samples": "", "preset": "paper"}).recipe
LEFT_OUT = [
    *[f"deep:{label}" for label in ("B", "CD4 T", "CD8 T", "Monocyte")],
    *[f"hipc:{label}" for label in ("CD8 Naive", "CD4 Naive", "CD8 Effector")],
]
tasks.TASKS["hipc_mapping"] = replace(tasks.HIPC, samples=".*_P1A|Yale_P1B", cells_per_file=12_000)
# For confirmation only: two other donors, mapped from Yale to Stanford.
for donor in ("P2", "P3"):
    tasks.TASKS[f"hipc_{donor.lower()}_mapping"] = replace(
        tasks.HIPC, samples=f"Stanford_{donor}A|Yale_{donor}[AB]", cells_per_file=12_000
    )
tasks.TASKS["deep_mapping"] = replace(tasks.TASKS["deep"], cells_per_file=3000)


def split(task: str) -> tuple[AnnData, dict[str, AnnData]]:
    """The reference's cells, and the queries. `replicate` is of the reference's own batch."""
    if task == "simulated":
        cells = simulate_cells(crossed_design(8, 2, 1), events=2500)
        cells.obs["label"] = cells.obs["population"]
        return cells[cells.obs["batch"] == "run1"], {"run2": cells[cells.obs["batch"] == "run2"]}
    cells = tasks.load(f"{task}_mapping")
    home = "A" if task == "deep" else "Yale"
    replicate = cells.obs["sample"].str.fullmatch(r"Yale_P\dB|sample08")
    others = cells.obs["batch"].cat.categories.drop(home)
    queries = {batch: cells[cells.obs["batch"] == batch] for batch in others}
    return cells[(cells.obs["batch"] == home) & ~replicate], queries | {
        "replicate": cells[replicate]
    }


def fitted(folder: Path, cells: AnnData, recipe: Recipe) -> CohortModel:
    if not folder.exists():
        from cytovi_workflow.model.fit import fit

        fit(cells.copy(), recipe).save(folder)
    return CohortModel.load(folder)


def reference(folder: Path, cells: AnnData) -> Path:
    model = fitted(folder, cells, Recipe())
    if not (folder / "transforms.json").exists():
        cells = cells.copy()
        cells.obsm["X_CytoVI"], layers = model.express(cells.X, cells.obs, Outputs())
        cells.layers.update(layers)
        cells.uns.setdefault("transforms", json.dumps({"1": {}}))
        catalogue = find_populations(cells, Naming(), Clustering(), 0)[1]
        lay_out(cells, 0)
        write_reference(folder, cells, model, catalogue, 0)
    return folder


def ours(folder: Path, query: AnnData, seed: int, **settings: object) -> np.ndarray:
    atlas = Atlas.load(folder)
    cells = with_reference_markers(query.copy(), atlas.description)
    del cells.obs["label"]
    mapped = adapt(cells, CohortModel.load(folder), atlas, Mapping(**settings), seed)
    place(cells, mapped, Outputs(), Clustering().cells, seed)
    return cells.obs["predicted_label"].to_numpy(str)


def knn(points: np.ndarray, labels: pd.Series, queries: np.ndarray) -> np.ndarray:
    known = labels.notna().to_numpy()
    return KNeighborsClassifier(20).fit(points[known], labels[known].astype(str)).predict(queries)


def stock_labeller(folder: Path, cells: AnnData, train: bool):
    """Stock's `load_query_data` and latent, with each batch min-max scaled as in the paper."""
    from cytovi_workflow.model.inputs import ModelInputs
    from cytovi_workflow.model.stock import stock_model

    cells = cells.copy()
    stock = stock_model(cells, None if train else fitted(folder, cells, PAPER), PAPER)
    if train:
        stock.train(n_epochs_kl_warmup=WARM_UP_EPOCHS, enable_progress_bar=False)
    latent = stock.get_latent_representation()

    def label(query: AnnData) -> np.ndarray:
        query = query.copy()
        ModelInputs.fit(query, PAPER).annotate(query)
        mapped = type(stock).load_query_data(query, stock)
        mapped.is_trained_ = True
        return knn(latent, cells.obs["label"], mapped.get_latent_representation())

    return label


def macro_f1(query: AnnData, predicted: np.ndarray) -> float:
    """Over the labelled cells. `unknown` counts as wrong."""
    truth = query.obs["label"].dropna().astype(str)
    return f1_score(
        truth, predicted[query.obs["label"].notna()], labels=truth.unique(), average="macro"
    )


def label_transfer(folder: Path, train_stock: bool, seed: int) -> None:
    for task in ("hipc", "deep", "hipc_p2", "hipc_p3"):
        cells, queries = split(task)
        own = reference(folder / task, cells)
        stock = stock_labeller(folder / f"{task}_paper", cells, train_stock)
        scores = {}
        for name, query in queries.items():
            predicted = {
                "ours": ours(own, query, seed),
                "ours, majority vote": ours(own, query, seed, vote="majority"),
                "ours, forward": ours(own, query, seed, method="forward"),
                "plain kNN": knn(cells.X, cells.obs["label"], query.X),
                "stock" if train_stock else "stock, paper preset's weights": stock(query),
            }
            scores[name] = {method: macro_f1(query, found) for method, found in predicted.items()}
        table = pd.DataFrame(scores)
        table["new batches"] = table.drop(columns="replicate").mean(axis=1)
        print(f"\nMacro-F1, {task}\n{table.round(4).to_string()}", flush=True)


def unknown_types(folder: Path, left_out: list[str], seed: int) -> None:
    print("\nShare labelled unknown: of the type left out, and of the other labelled cells")
    for task, label in (case.split(":") for case in left_out):
        cells, queries = split(task)
        own = reference(folder / f"{task} without {label}", cells[cells.obs["label"] != label])
        new = [query for name, query in queries.items() if name != "replicate"]
        unknown = np.concatenate([ours(own, query, seed) == "unknown" for query in new])
        truth = pd.concat([query.obs["label"] for query in new])
        found, others = unknown[truth == label], unknown[truth.notna() & (truth != label)]
        print(f"{task:10} {label:20} {found.mean():6.1%} {others.mean():6.1%}", flush=True)


def heavy_tumour(folder: Path, seed: int) -> None:
    print("\nA batch that is 80% tumour: the tumour's share unknown, and the other cells' right")
    own, deep = reference(folder / "deep", split("deep")[0]), planted.load("deep_planted")
    deep = deep[(deep.obs["batch"] == "B") & deep.obs["label"].notna()]
    for name, rows in deep.obs.groupby("sample", observed=True).indices.items():
        query = planted.with_tumour(deep[rows[:6000]], 0.8, np.random.default_rng(0))
        predicted, truth = ours(own, query, seed), query.obs["label"].to_numpy()
        found, right = predicted[truth == "tumour"] == "unknown", predicted == truth
        print(f"{name} {found.mean():6.1%} {right[truth != 'tumour'].mean():6.1%}", flush=True)


def speed(folder: Path, events: int) -> None:
    """From the FCS file to the sample's h5ad, then the cohort-wide rest of the default target."""
    own, directory = reference(folder / "simulated", split("simulated")[0]), folder / "speed"
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir()
    new = Specimen(sample="new", batch="later", events=events)
    write_specimen(Cohort(Simulation(), [new]), new, directory / "new.fcs", None, None)
    write_sheet(directory / "samples.tsv", [new], ".")
    config = {"samples": "samples.tsv", "reference": str(own.resolve())}
    (directory / "config.yaml").write_text(yaml.safe_dump(config))
    command = [sys.executable, "-m", "snakemake", "--cores", "2", "--snakefile", SNAKEFILE]
    for name, target in {"sample file": "results/samples/new.h5ad", "whole run": "all"}.items():
        shutil.rmtree(directory / "results", ignore_errors=True)
        started = time.perf_counter()
        arguments = [target, "--configfile", "config.yaml"]
        subprocess.run([*command, *arguments], cwd=directory, check=True, capture_output=True)
        print(f"{events:,} events, {name}: {time.perf_counter() - started:.1f} s (target 30 s)")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", choices=["labels", "unknown", "tumour", "speed"])
    parser.add_argument("--stock", action="store_true", help="train by CYTOVI.train: minutes")
    parser.add_argument("--left-out", nargs="+", default=LEFT_OUT, metavar="TASK:LABEL")
    parser.add_argument("--seed", type=int, default=0, help="of the mapping, not the reference")
    parser.add_argument("--events", type=int, default=500_000)
    arguments = parser.parse_args()
    parts = arguments.parts or ["labels", "unknown", "tumour", "speed"]
    if "labels" in parts:
        label_transfer(arguments.folder, arguments.stock, arguments.seed)
    if "unknown" in parts:
        unknown_types(arguments.folder, arguments.left_out, arguments.seed)
    if "tumour" in parts:
        heavy_tumour(arguments.folder, arguments.seed)
    if "speed" in parts:
        speed(arguments.folder, arguments.events)
