"""Score the analysis's own correction, and gather every method into one table."""

import json
from math import nan
from pathlib import Path

import pandas as pd
from anndata import read_h5ad

from cytovi_workflow.benchmark.attempt import Attempt
from cytovi_workflow.benchmark.comparators.cytovi import as_integrated
from cytovi_workflow.benchmark.inputs import benchmark_rows
from cytovi_workflow.benchmark.integration import read_mario, table_row
from cytovi_workflow.benchmark.integration_report import describe
from cytovi_workflow.benchmark.plan import OURS, Run
from cytovi_workflow.benchmark.scores import share_compiled_code
from cytovi_workflow.config.benchmark import Integration
from cytovi_workflow.core import keys
from cytovi_workflow.formats.h5ad_parts import read_parts
from cytovi_workflow.report.section import Section
from cytovi_workflow.sheets.tables import write_table

NAMES = ["method", "scaling", "seed"]


def _seconds_and_memory(snakemake_record: Path | None) -> tuple[float, float]:
    if not (snakemake_record and snakemake_record.exists()):
        return nan, nan
    record = pd.read_csv(snakemake_record, sep="\t").iloc[0]
    return float(record["s"]), float(record["max_rss"])


def run(
    subsample: Path,
    cells: Path,
    scored: list[Path],
    matched: list[Path],
    table: Path,
    markers: Path,
    section: Path,
    finished: list[Run],
    training_cost: Path | None,
    mario: list[Run],
    settings: Integration,
    total: int,
    seed: int,
) -> None:
    share_compiled_code()
    everything = read_h5ad(subsample)
    chosen = benchmark_rows(everything.obs, total, seed)
    used = everything[chosen].copy()
    rows = [row for path in scored for row in json.loads(path.read_text())]
    for one, path in zip(mario, matched, strict=True):
        rows.append(table_row(one, read_mario(path), used, settings) | {"cells_fitted": used.n_obs})
    stored = read_parts(cells, f"obsm/{keys.LATENT}", f"layers/{keys.CORRECTED}")
    latent, corrected = (part[chosen] for part in stored)
    own = Attempt(as_integrated(used, latent, corrected), *_seconds_and_memory(training_cost))
    for one in finished:
        rows.append(table_row(one, own, used, settings) | {"cells_fitted": everything.n_obs})

    rows.sort(key=lambda row: (settings.methods.index(row["method"]), row["scaling"], row["seed"]))
    by_marker = pd.DataFrame(
        [{n: row[n] for n in NAMES} | own for row in rows for own in row.pop("markers", [])],
        columns=[*NAMES, "marker", "emd", "spread_ratio"],
    )
    results = pd.DataFrame(rows, columns=list(max(rows, key=len)) if rows else NAMES)
    write_table(results, table)
    write_table(by_marker, markers)
    with Section(section, "Did correction help?") as report:
        if OURS in settings.methods and not finished:
            report.note("The model's prior used the labels, so it was refitted without them here.")
        describe(report, results, by_marker, used.obs)
