"""Time, peak memory and disk of whole runs on simulated cohorts, rule by rule.

python benchmarks/scale.py 4m 20m     # or: 100m, 5m-file, 2000-files, 350-markers
python benchmarks/scale.py 20m --edits --beside CHECKOUT    # reruns too, and another release
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from cytovi_workflow.config.analyses import Simulation
from cytovi_workflow.core.workers import in_processes
from cytovi_workflow.simulate.cohort import Cohort
from cytovi_workflow.simulate.design import Specimen, crossed_design, write_sheet
from cytovi_workflow.simulate.files import write_specimen

CHECKOUT = Path(__file__).parent.parent
COMPARISON = {"disease": {"column": "condition", "test": "case", "reference": "control"}}


@dataclass
class Case:
    donors: int
    batches: int
    panels: int
    events: int
    """In each file; there is one for every donor and panel."""
    markers: dict[str, Any] = field(default_factory=lambda: {"markers": 40, "backbone": 24})


CASES = {
    "4m": Case(200, 10, 1, 20_000, {"markers": 39}),
    "20m": Case(100, 10, 2, 100_000),
    "100m": Case(500, 10, 2, 100_000),
    "5m-file": Case(1, 1, 1, 5_000_000),
    "2000-files": Case(1000, 10, 2, 500),
    "350-markers": Case(6, 1, 12, 10_000, {"markers": 350, "backbone": 14}),
}


def simulate(case: Case, folder: Path, shrink: int) -> int:
    """Write the files, the sheet and the config, and return the number of cells."""
    donors = max(min(case.donors, 6), case.donors // shrink)
    specimens = [
        specimen.model_copy(update={"labelled": False})
        for specimen in crossed_design(donors, case.batches, case.panels)
    ]
    events = max(500, case.events // shrink)
    cohort = Cohort(Simulation(events=events, **case.markers), specimens)
    (folder / "fcs").mkdir()

    def write(specimen: Specimen) -> None:
        write_specimen(cohort, specimen, folder / f"fcs/{specimen.sample}.fcs", None, None)

    list(in_processes(write, specimens, 2))
    write_sheet(folder / "samples.tsv", specimens, "fcs")
    config = {"samples": "samples.tsv", "comparisons": COMPARISON if donors > 1 else {}}
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    return events * len(specimens)


def seconds_of(folder: Path, *options: str, checkout: Path = CHECKOUT) -> float:
    snakefile = checkout.resolve() / "Snakefile"
    command = [sys.executable, "-m", "snakemake", "--snakefile", str(snakefile), *options]
    started = time.perf_counter()
    run = subprocess.run(
        [*command, "--configfile", "config.yaml"], cwd=folder, capture_output=True, text=True
    )
    if run.returncode:
        sys.exit(run.stderr[-4000:])
    return time.perf_counter() - started


def by_rule(logs: Path) -> pd.DataFrame:
    """Memory is the higher of a job's own peak and Snakemake's samples of it with its workers."""
    jobs = []
    for file in (logs / "benchmarks").rglob("*.tsv"):
        name = file.relative_to(logs / "benchmarks").with_suffix("")
        peak = re.findall(r"Peak memory: (\d+)", (logs / f"{name}.log").read_text("utf-8"))
        rule = re.sub(r"_\d+$", "", "ingest" if name.parts[0] == "ingest" else str(name))
        sampled = pd.read_csv(file, sep="\t").fillna(0).iloc[0]
        jobs.append((rule, sampled["s"], max(int(peak[-1]), round(sampled["max_pss"]))))
    table = pd.DataFrame(jobs, columns=["rule", "seconds", "peak"]).groupby("rule")
    summary = table.agg(
        jobs=("seconds", "size"), seconds=("seconds", "sum"), peak_mb=("peak", "max")
    )
    return summary.sort_values("seconds", ascending=False).round(1)


def megabytes(folder: Path) -> float:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file()) / 1e6


def whole_run(folder: Path, cores: str, checkout: Path = CHECKOUT) -> tuple[float, float]:
    """Seconds and megabytes, from nothing."""
    for made in ("results", "logs", ".snakemake"):
        shutil.rmtree(folder / made, ignore_errors=True)
    os.sync()
    seconds = seconds_of(folder, "--cores", cores, checkout=checkout)
    rules, size = by_rule(folder / "logs"), megabytes(folder / "results")
    print(
        f"{rules.to_string()}\n{checkout.resolve().name}: {seconds:.1f} s on {cores} cores, "
        f"largest job {rules['peak_mb'].max():,} MB, results {size:,.0f} MB",
        flush=True,
    )
    return seconds, size


def compare_runs(folder: Path, cores: str, beside: Path | None) -> float:
    """Our seconds. Our results stay."""
    theirs = whole_run(folder, cores, beside) if beside else None
    seconds, size = whole_run(folder, cores)
    if theirs:
        print(f"{theirs[0] / seconds:.2f}x as fast, in {size / theirs[1]:.0%} of the disk")
    return seconds


def edits(folder: Path) -> Iterator[str]:
    """Makes one change after another, and says which."""
    config = yaml.safe_load((folder / "config.yaml").read_text())

    def configure(**changes: Any) -> None:
        config.update(changes)
        (folder / "config.yaml").write_text(yaml.safe_dump(config))

    yield "nothing"
    sheet = pd.read_csv(folder / "samples.tsv", sep="\t")
    sheet.assign(site=sheet["donor"].str[-1]).to_csv(folder / "samples.tsv", sep="\t", index=False)
    yield "a new sheet column"
    found = pd.read_csv(folder / "results/annotation/cell_types.tsv", sep="\t")
    for change, rows in [
        ("a renamed cell type", found["cell_type"] == found["cell_type"][0]),
        ("clusters joined anew", found["cluster"] < 3),
    ]:
        found[rows][["cluster"]].assign(name="Mine").to_csv(folder / "names.csv", index=False)
        configure(annotation={"names": "names.csv"})
        yield change
    configure(comparisons={"disease": {"column": "condition", "test": "control"}})
    yield "an edited comparison"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", choices=list(CASES))
    parser.add_argument("--cores", default="2")
    parser.add_argument("--shrink", type=int, default=1, help="divide files and events by this")
    parser.add_argument("--edits", action="store_true", help="time the reruns after some edits")
    parser.add_argument("--beside", type=Path, help="a checkout of another release, to run too")
    parser.add_argument("--scratch", help="where the files are made; 20m needs about 12 GB")
    given = parser.parse_args()
    for name in given.cases:
        with tempfile.TemporaryDirectory(dir=given.scratch) as scratch:
            cells = simulate(CASES[name], folder := Path(scratch), given.shrink)
            print(f"\n{name}: {cells:,} cells in {megabytes(folder / 'fcs'):,.0f} MB", flush=True)
            first = compare_runs(folder, given.cores, given.beside)
            for change in edits(folder) if given.edits else ():
                seconds = seconds_of(folder, "--cores", given.cores)
                print(f"After {change}: {seconds:.1f} s, {seconds / first:.0%}", flush=True)


if __name__ == "__main__":
    main()
