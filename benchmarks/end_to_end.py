"""From FCS files to the report with default settings, against what users would run instead.

python benchmarks/end_to_end.py krieg --stock 20       # stop stock at 20 times our time; 0: never
python benchmarks/end_to_end.py 4m --script PYTHON     # harmony_flowsom.py, in that environment
python benchmarks/end_to_end.py krieg --beside CHECKOUT    # another release

Stock reads, transforms, scales, trains with the paper's KL warm-up, and gives the latent, corrected
expression, scanpy's neighbours, Leiden and UMAP, and abundance scores. It does no cleaning,
statistics, benchmark or report, all of which our time includes.
"""

import argparse
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import readfcs
import yaml
from anndata import AnnData, concat
from scale import CASES, compare_runs, simulate
from tasks import NOT_MARKERS

from cytovi_workflow.benchmark.comparators.stock_cytovi import WARM_UP_EPOCHS


@contextmanager
def timed(step: str, ours: float = 0) -> Iterator[None]:
    start = time.perf_counter()
    try:
        yield
    finally:
        seconds = time.perf_counter() - start
        print(
            f"{step}: {seconds:.0f} s", *[f"{seconds / ours:.2f}x ours"] if ours else [], flush=True
        )


def prepare(cohort: str, folder: Path) -> tuple[Path, int]:
    """The sheet, and the cofactor that the others are given."""
    if cohort in CASES:
        simulate(CASES[cohort], folder, 1)
        return folder / "samples.tsv", 500
    sheet = Path(os.environ["CYTOVI_TEST_DATA"]).resolve() / "krieg_pd1/samples.tsv"
    comparisons = {"response": {"column": "condition", "test": "R", "reference": "NR"}}
    config = {"samples": str(sheet), "comparisons": comparisons}
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    return sheet, 5


def read_cohort(sheet: Path) -> AnnData:
    samples = []
    for row in pd.read_csv(sheet, sep="\t").itertuples():
        events = readfcs.read(sheet.parent / row.file)
        names = events.var["marker"].astype(str).str.replace(r"^\d+[A-Z][a-z]?_", "", regex=True)
        events = events[:, [not NOT_MARKERS.fullmatch(name) for name in names]].copy()
        events.obs = events.obs.assign(sample=row.sample, batch=row.batch, condition=row.condition)
        samples.append(events)
    return concat(samples, index_unique=":")


def stock(sheet: Path, cofactor: int) -> None:
    with timed("import and read"):
        import scanpy
        from scvi.external import CYTOVI, cytovi

        cells = read_cohort(sheet)
        cells.layers["raw"] = cells.X
        cytovi.transform_arcsinh(cells, global_scaling_factor=cofactor)
        cytovi.scale(cells, batch_key="batch")
        CYTOVI.setup_anndata(cells, layer="scaled", batch_key="batch", sample_key="sample")
        model = CYTOVI(cells)
    with timed("training"):
        model.train(n_epochs_kl_warmup=WARM_UP_EPOCHS, enable_progress_bar=False)
    with timed("latent and corrected expression"):
        cells.obsm["X_CytoVI"] = model.get_latent_representation()
        model.get_normalized_expression()
    with timed("neighbours, Leiden and UMAP"):
        scanpy.pp.neighbors(cells, use_rep="X_CytoVI")
        scanpy.tl.leiden(cells, flavor="igraph", n_iterations=2)
        scanpy.tl.umap(cells)
    with timed("abundance scores"):
        model.differential_abundance(groupby="condition", batch_size=1024)


def stop(*_: object) -> None:
    raise SystemExit("stock was stopped unfinished")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cohort", choices=["krieg", *CASES])
    parser.add_argument("--stock", type=float, metavar="TIMES")
    parser.add_argument("--script", metavar="PYTHON")
    parser.add_argument("--beside", type=Path, metavar="CHECKOUT")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        sheet, cofactor = prepare(given.cohort, Path(scratch))
        own = compare_runs(Path(scratch), "2", given.beside)
        if given.script:
            with timed("the script", own):
                script = Path(__file__).with_name("harmony_flowsom.py")
                subprocess.run([given.script, script, sheet, str(cofactor)], check=True)
        if given.stock is not None:
            signal.signal(signal.SIGALRM, stop)
            signal.setitimer(signal.ITIMER_REAL, given.stock * own)
            with timed("stock", own):
                stock(sheet, cofactor)
