"""CPU seconds of each function of the Python API, on a small and a large simulated cohort.

python benchmarks/api_speed.py            # both; or name one: small, large

Figures are timed until they are drawn. The first use of a library includes its import.
"""

import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import matplotlib as mpl
import pandas as pd
from anndata import AnnData
from matplotlib import pyplot

import cytovi_workflow as cw

# Donors, and events in each of their two files.
SIZES = {"small": (12, 1000), "large": (24, 20_000)}
GROUPS = {"column": "condition", "test": "case", "reference": "control"}
OF_CELLS = ["before_and_after", "biaxial", "cleaning", "gates", "heatmap", "histograms"]
OF_CELLS += ["panels", "sample_distances", "samples", "transforms", "umap"]


def measure(donors: int, events: int, folder: Path) -> dict[str, float]:
    seconds = {}

    def timed(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        started = time.process_time()
        result = function(*arguments, **options)
        for number in pyplot.get_fignums():
            pyplot.figure(number).canvas.draw()
        pyplot.close("all")
        name = f"{function.__module__.split('.')[1]}.{function.__name__}"
        seconds[name] = time.process_time() - started
        print(f"{name}: {seconds[name]:.2f}", file=sys.stderr)
        return result

    timed(cw.io.simulate_cells, donors, events=events)
    sheet = timed(cw.io.simulate_files, folder / "files", donors, events=events)
    files = sorted(sheet.parent.glob("fcs/*_P1.fcs"))
    timed(cw.io.read_fcs, files[0])
    timed(cw.pp.prepare, {file.stem: cw.io.read_fcs(file) for file in files})
    cells = timed(cw.io.read_cohort, sheet)
    timed(cw.pp.subsample, cells, 10_000)
    model = timed(cw.tl.integrate, cells)
    timed(cw.tl.populations, cells)
    timed(cw.tl.annotate, cells, {cells.obs["cluster"].iloc[0]: "Mine"})
    result = timed(cw.tl.compare, cells, **GROUPS)
    scored = timed(cw.tl.abundance_scores, cells, **GROUPS)
    changes = timed(cw.tl.expression, cells, model, **GROUPS)
    for name in OF_CELLS:
        timed(getattr(cw.pl, name), cells)
    timed(cw.pl.training, model)
    timed(cw.pl.donors, result)
    timed(cw.pl.volcano, result)
    timed(cw.pl.abundance_scores, cells, scored)
    timed(cw.pl.fold_changes, changes)
    timed(cw.io.write_reference, folder / "reference", cells, model)
    mapped = timed(cw.tl.map_reference, cw.io.read_cohort(sheet), folder / "reference")
    timed(cw.pl.drift, mapped)
    timed(cw.pl.on_reference, mapped, folder / "reference")
    types = cells.obs["cell_type"].value_counts().index
    readouts = timed(
        cw.tl.clinical,
        cells,
        population=types[0],
        ratio=("CD4", "CD8"),
        outcome={"column": "condition", "positive": "case"},
    )
    for draw in (cw.pl.shares, cw.pl.share_and_ratio, cw.pl.tree):
        timed(draw, readouts)
    # One file stands in for CITE-seq cells, and its markers for their genes.
    own = cells[cells.obs["sample"] == cells.obs["sample"].iloc[0]]
    rna = AnnData(own.layers["corrected"].clip(0), own.obs[[]], own.var[[]])
    imputed = timed(cw.tl.impute_rna, cells, rna)
    timed(cw.pl.genes, imputed, "CD4")
    timed(cw.pl.genes_and_proteins, imputed)
    timed(cw.pl.ranked_genes, imputed)
    helpers = cells[cells.obs["cell_type"].str.startswith("CD4 T")].copy()
    lineage = timed(cw.tl.trajectory, helpers, start="CD4 T naive", ends="CD4 T effector memory")
    for draw in (cw.pl.diffusion_map, cw.pl.drivers, cw.pl.trends, cw.pl.trend_heatmap):
        timed(draw, lineage)
    cells.write_h5ad(folder / "cohort.h5ad")
    timed(cw.io.read_results, folder)
    return seconds


if __name__ == "__main__":
    mpl.use("agg")
    warnings.simplefilter("ignore")
    table = {}
    for size in sys.argv[1:] or SIZES:
        donors, events = SIZES[size]
        with tempfile.TemporaryDirectory() as scratch:
            table[f"{2 * donors * events:,} cells"] = measure(donors, events, Path(scratch))
    print(pd.DataFrame(table).round(2).to_string())
    timed = {name for own in table.values() for name in own}
    every = (f"{part}.{x}" for part in ("io", "pp", "tl", "pl") for x in getattr(cw, part).__all__)
    print("Not timed:", *(name for name in every if name not in timed and name.islower()))
