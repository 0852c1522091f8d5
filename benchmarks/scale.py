"""Time, peak memory and disk of whole runs on simulated cohorts, rule by rule.

python benchmarks/scale.py 2m 20m     # or: 5m-file, 2000-files, 350-markers; default: all
"""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from cytovi_workflow.config.analyses import Simulation
from cytovi_workflow.simulate.cohort import Cohort
from cytovi_workflow.simulate.design import crossed_design, write_sheet
from cytovi_workflow.simulate.files import write_specimen

SNAKEFILE = Path(__file__).resolve().parent.parent / "Snakefile"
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
    "2m": Case(100, 10, 2, 10_000),
    "20m": Case(100, 10, 2, 100_000),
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
    for specimen in specimens:
        write_specimen(cohort, specimen, folder / f"fcs/{specimen.sample}.fcs", None, None)
    write_sheet(folder / "samples.tsv", specimens, "fcs")
    config = {"samples": "samples.tsv", "comparisons": COMPARISON if donors > 1 else {}}
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    return events * len(specimens)


def seconds_of(folder: Path, *options: str) -> float:
    command = [sys.executable, "-m", "snakemake", "--snakefile", str(SNAKEFILE), *options]
    started = time.perf_counter()
    run = subprocess.run(
        [*command, "--configfile", "config.yaml"], cwd=folder, capture_output=True, text=True
    )
    if run.returncode:
        sys.exit(run.stderr[-4000:])
    return time.perf_counter() - started


def by_rule(logs: Path) -> pd.DataFrame:
    """Memory is each job's own record of its peak, which Snakemake's sampling can miss."""
    jobs = []
    for file in (logs / "benchmarks").rglob("*.tsv"):
        name = file.relative_to(logs / "benchmarks").with_suffix("")
        peak = re.findall(r"Peak memory: (\d+)", (logs / f"{name}.log").read_text("utf-8"))
        rule = re.sub(r"_\d+$", "", "ingest" if name.parts[0] == "ingest" else str(name))
        jobs.append((rule, pd.read_csv(file, sep="\t")["s"][0], int(peak[-1])))
    table = pd.DataFrame(jobs, columns=["rule", "seconds", "peak"]).groupby("rule")
    summary = table.agg(
        jobs=("seconds", "size"), seconds=("seconds", "sum"), peak_mb=("peak", "max")
    )
    return summary.sort_values("seconds", ascending=False).round(1)


def megabytes(folder: Path) -> float:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file()) / 1e6


def measure(name: str, folder: Path, cores: str, shrink: int, dag_only: bool) -> None:
    cells = simulate(CASES[name], folder, shrink)
    print(f"\n{name}: {cells:,} cells in {len(list(folder.glob('fcs/*')))} files")
    print(f"DAG: {seconds_of(folder, '--dry-run', '--quiet'):.1f} s", flush=True)
    if dag_only:
        return
    total = seconds_of(folder, "--cores", cores)
    rules = by_rule(folder / "logs")
    print(f"Run on {cores} cores: {total:.0f} s, largest job {rules['peak_mb'].max():,} MB")
    print(f"Second run: {seconds_of(folder, '--cores', cores):.1f} s")
    print(rules.to_string())
    for part in ("fcs", "results/samples", "results/work", "results", ".snakemake"):
        size = megabytes(folder / part)
        print(f"{part}: {size:,.0f} MB, {size / cells * 1e6:,.0f} per million cells", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", choices=list(CASES))
    parser.add_argument("--cores", default="2")
    parser.add_argument("--shrink", type=int, default=1, help="divide files and events by this")
    parser.add_argument("--dag-only", action="store_true")
    parser.add_argument("--scratch", help="where the files are made; 20m needs about 25 GB")
    given = parser.parse_args()
    for name in given.cases or CASES:
        with tempfile.TemporaryDirectory(dir=given.scratch) as folder:
            measure(name, Path(folder), given.cores, given.shrink, given.dag_only)


if __name__ == "__main__":
    main()
