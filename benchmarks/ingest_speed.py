"""Ingest of one simulated flow file, beside readfcs doing only its reading and compensation.

python benchmarks/ingest_speed.py [--events 1000000] [--markers 40]
python benchmarks/ingest_speed.py --files 200 --events 100000   # a cohort, from plan to subsample
"""

import argparse
import multiprocessing
import resource
import tempfile
import time
from collections.abc import Callable
from contextlib import chdir
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from pydantic import validate_call

from cytovi_workflow.cohort.model_sample import model_samples
from cytovi_workflow.config.root import load_config
from cytovi_workflow.formats.fcs.write import write_fcs
from cytovi_workflow.ingest.request import Request
from cytovi_workflow.pipeline.cohort_inputs import CohortInputs
from cytovi_workflow.pipeline.steps import ingest
from cytovi_workflow.sheets.samples import read_samples

BLOCK = 50_000


def simulate(path: Path, events: int, markers: int, seed: int = 0) -> None:
    rng = np.random.default_rng(seed)
    spill = np.eye(markers + 1) + 0.1 * np.eye(markers + 1, k=1)
    dyes = [f"FL{n}-A" for n in range(markers + 1)]

    def block(start: int) -> np.ndarray:
        size = min(BLOCK, events - start)
        levels = 3.5 * (rng.random((size, len(dyes))) < [0.02, *[0.3] * markers])
        height = rng.lognormal(11, 0.1, size)
        first = [start + np.arange(size), height * rng.lognormal(0.2, 0.04, size), height]
        return np.column_stack([*first, 500 * np.sinh(rng.normal(levels, 0.3)) @ spill])

    detectors = ["Time", "FSC-A", "FSC-H", *dyes]
    keywords = {f"$P{n + 1}R": "262144" for n in range(1, len(detectors))}
    keywords["$SPILLOVER"] = ",".join(map(str, [len(dyes), *dyes, *spill.flat]))
    names = [*detectors[:3], "Viability", *(f"CD{n + 1}" for n in range(markers))]
    write_fcs(path, map(block, range(0, events, BLOCK)), detectors, names, keywords)


def measure(tool: str, path: Path) -> tuple[float, float]:
    """CPU seconds and peak megabytes."""
    if tool == "readfcs":
        import readfcs
    start = time.process_time()
    if tool == "readfcs":
        file = readfcs.ReadFCS(path)
        file.compensate()
        file.to_anndata()
    else:
        ingest.ingest_file(
            [ingest.Task(request=Request(file=str(path)), store=path.with_suffix(".h5"))]
        )
    return time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def cohort(folder: Path, files: int, events: int, markers: int) -> None:
    """CPU seconds of each step on one core, and of what one more file has done again."""
    from cytovi_workflow.pipeline.steps import merge

    for seed in range(files + 1):
        simulate(folder / f"{seed}.fcs", events, markers, seed)
    share, config = SimpleNamespace(), load_config({"samples": "samples.csv"})

    def timed(title: str, function: Callable[..., object], *arguments: object) -> None:
        start = time.process_time()
        function(*arguments)
        print(f"{title}: {time.process_time() - start:.1f} CPU s", flush=True)

    def ingest_all() -> None:
        for share.share in inputs.stores.shares:
            validate_call(ingest.run)(inputs.tasks(share), inputs.plans(share), "", "receipt")

    with chdir(folder):
        for count, when in ((files, ""), (files + 1, ", after one more file")):
            rows = [f"{n},{n}.fcs" for n in range(count)]
            Path("samples.csv").write_text("\n".join(["sample,file", *rows]))
            samples = read_samples(Path("samples.csv"))
            inputs = CohortInputs(config, samples, [], {}, "work", True)
            timed(f"plan and preflight{when}", inputs.preflight)
            timed(f"ingest{when}", ingest_all)
        stores, members = list(map(Path, inputs.stores.paths)), model_samples(samples, [])
        settings = members, config.subsample, config.model, 0
        timed("merge", merge.run, stores, Path("subsample.h5ad"), *settings)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--markers", type=int, default=40)
    parser.add_argument("--files", type=int, help="time a cohort of this many instead")
    parser.add_argument("--alone", action="store_true", help="leave out readfcs")
    options = parser.parse_args()
    seconds = {}
    with tempfile.TemporaryDirectory() as folder:
        if options.files:
            cohort(Path(folder), options.files, options.events, options.markers)
            return
        path = Path(folder, "sample.fcs")
        simulate(path, options.events, options.markers)
        for tool in ["ingest"] if options.alone else ["ingest", "readfcs"]:
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                seconds[tool], megabytes = pool.apply(measure, (tool, path))
            print(f"{tool}: {seconds[tool]:.2f} CPU s, {megabytes:.0f} MB at peak")
    if not options.alone:
        print(f"readfcs / ingest: {seconds['readfcs'] / seconds['ingest']:.1f}x")


if __name__ == "__main__":
    main()
