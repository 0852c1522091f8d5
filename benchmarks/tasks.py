"""The benchmark tasks: small cohorts cut from the public data in CYTOVI_TEST_DATA.

python benchmarks/tasks.py FOLDER [TASK ...]    # writes FOLDER/TASK/config.yaml and its files
"""

import argparse
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import readfcs
import yaml
from anndata import AnnData, concat

from cytovi_workflow.formats.fcs.write import write_fcs

NOT_MARKERS = re.compile(
    r"DNA\d|Dead.*|Live|(CD45-)?BC\d|\d+(Pt)?|NA-\d+|tSNE.*|Beads|beadDist"
    r"|Time|(Cell|Event)_length|Center|Offset|Width|Residual|\s*"
)


@dataclass(frozen=True)
class Task:
    source: str
    cells_per_file: int
    samples: str = ".*"
    cofactor: float | None = 5
    hide: tuple[tuple[str, ...], ...] = ()
    """Groups of markers that alternate files lack in the imputation benchmark."""


HIPC = Task("hipc_tcell", 4000, ".*_P1A", cofactor=None)
KRIEG = Task(
    "krieg_pd1",
    800,
    hide=(("CD11c", "CD64", "CD7", "CD123", "CD62L"), ("CD33", "CD86", "CD38", "CD11b", "CD1c")),
)
TASKS = {
    "hipc": HIPC,
    "deep": Task("deepcytof_multicenter", 1250),
    "krieg": KRIEG,
    "himc": Task("himc_pbmc", 24_000),
    "gbm": Task("rapid_gbm", 1715),
    # For confirmation.
    "hipc_p2": replace(HIPC, samples=".*_P2."),
    "hipc_p3": replace(HIPC, samples=".*_P3.", cells_per_file=5000),
    "ptlg": Task("cytonorm_ptlg", 1000),
    "krieg_other": replace(
        KRIEG,
        hide=(
            ("CD14", "CD56", "CD61", "CD141", "PD-L1"),
            ("CD16", "HLA-DR", "ICAM-1", "CD303", "CD3"),
        ),
    ),
}


def _files(task: Task) -> Iterator[tuple[dict[str, str], pd.DataFrame, pd.Series | None]]:
    """Each sample's row of the sheet, its drawn events as stored, and their labels."""
    folder = Path(os.environ["CYTOVI_TEST_DATA"]) / task.source
    sheet = pd.read_csv(folder / "samples.tsv", sep="\t", dtype=str).drop(columns="n_events")
    random = np.random.default_rng(0)
    for row in sheet[sheet["sample"].str.fullmatch(task.samples)].to_dict("records"):
        events = readfcs.ReadFCS(folder / row.pop("file"))
        names = [re.sub(r"^\d+[A-Z][a-z]?_", "", name) for name in events.channels["PnS"]]
        values = pd.DataFrame(events.data.to_numpy(), columns=names)
        values = values.loc[:, [not NOT_MARKERS.fullmatch(name) for name in names]]
        values = values.iloc[np.sort(random.permutation(len(values))[: task.cells_per_file])]
        gates = row.pop("labels", None)
        labels = None if pd.isna(gates) else pd.read_csv(folder / gates)["label"]
        yield row, values, None if labels is None else labels[values.index]


def load(name: str) -> AnnData:
    """The task, transformed, in the shape of the workflow's subsample, with the sheet's columns."""
    task, parts = TASKS[name], []
    for row, values, labels in _files(task):
        obs = pd.DataFrame(row | {"panel": "1", "event": values.index, "top_up": False})
        obs["technology"] = "cytof" if task.cofactor else "flow"
        if labels is not None:
            obs["label"] = labels.where(labels != "unlabelled").to_numpy()
        obs.index = obs["sample"] + ":" + obs["event"].astype(str)
        transformed = np.arcsinh(values / task.cofactor) if task.cofactor else values
        var = pd.DataFrame({"backbone": True}, index=values.columns)
        parts.append(AnnData(transformed.to_numpy(np.float32), obs=obs, var=var))
    cells = concat(parts, merge="same")
    cells.strings_to_categoricals()
    return cells


def _write_files(task: Task, folder: Path) -> None:
    rows, keywords = [], {"$CYT": "CyTOF"} if task.cofactor else {}
    (folder / "files").mkdir(parents=True, exist_ok=True)
    for row, values, labels in _files(task):
        row["file"], markers = f"files/{row['sample']}.fcs", list(values.columns)
        write_fcs(folder / row["file"], values.to_numpy(), markers, markers, keywords)
        if labels is not None:
            row["labels"] = f"files/{row['sample']}.csv"
            labels.to_csv(folder / row["labels"], index=False)
        rows.append(row)
    pd.DataFrame(rows).to_csv(folder / "samples.tsv", sep="\t", index=False)


def write(name: str, folder: Path, **settings: object) -> Path:
    """Write the task as a cohort, and return its config file. `settings` join the config."""
    task = TASKS[name]
    # Files that are there stay, so that Snakemake does not read them again.
    if not (folder / "samples.tsv").exists():
        _write_files(task, folder)
    arcsinh = {"method": "arcsinh", "cofactor": task.cofactor}
    config = {
        "samples": "samples.tsv",
        "transform": arcsinh if task.cofactor else {"method": "none"},
    }
    if task.hide:
        config["benchmark"] = {"imputation": {"hide": [list(group) for group in task.hide]}}
    (folder / "config.yaml").write_text(yaml.safe_dump(config | settings))
    return folder / "config.yaml"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("tasks", nargs="*", choices=list(TASKS))
    arguments = parser.parse_args()
    for chosen in arguments.tasks or TASKS:
        print(write(chosen, arguments.folder / chosen))
