"""krieg_pd1 from FCS to report with default settings, against the same steps with stock tools.

python benchmarks/end_to_end.py             # stock in full, which takes hours
python benchmarks/end_to_end.py --cap 20    # stop stock once it has taken 20 times as long

Stock reads, transforms, scales, trains with the paper's KL warm-up, and gives the latent, corrected
expression, scanpy's neighbours, Leiden and UMAP, and abundance scores. It does no cleaning,
statistics, benchmark or report, all of which our time includes.
"""

import argparse
import os
import signal
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import readfcs
import yaml
from anndata import AnnData, concat
from scale import by_rule, seconds_of
from tasks import NOT_MARKERS

from cytovi_workflow.benchmark.comparators.stock_cytovi import WARM_UP_EPOCHS

SHEET = Path(os.environ["CYTOVI_TEST_DATA"]).resolve() / "krieg_pd1/samples.tsv"


@contextmanager
def timed(step: str) -> Iterator[None]:
    start = time.perf_counter()
    try:
        yield
    finally:
        print(f"stock {step}: {time.perf_counter() - start:.0f} s", flush=True)


def ours(folder: Path) -> float:
    comparisons = {"response": {"column": "condition", "test": "R", "reference": "NR"}}
    config = {"samples": str(SHEET), "comparisons": comparisons}
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    total = seconds_of(folder, "--cores", "2")
    print(f"{by_rule(folder / 'logs').to_string()}\nours: {total:.0f} s", flush=True)
    return total


def read_cohort() -> AnnData:
    samples = []
    for row in pd.read_csv(SHEET, sep="\t").itertuples():
        events = readfcs.read(SHEET.parent / row.file)
        names = events.var["marker"].astype(str).str.replace(r"^\d+[A-Z][a-z]?_", "", regex=True)
        events = events[:, [not NOT_MARKERS.fullmatch(name) for name in names]].copy()
        events.obs = events.obs.assign(sample=row.sample, batch=row.batch, condition=row.condition)
        samples.append(events)
    return concat(samples, index_unique=":")


def stock() -> None:
    with timed("import and read"):
        import scanpy
        from scvi.external import CYTOVI, cytovi

        cells = read_cohort()
        cells.layers["raw"] = cells.X
        cytovi.transform_arcsinh(cells, global_scaling_factor=5)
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
    parser.add_argument("--cap", type=float, default=0, metavar="TIMES")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        own = ours(Path(scratch))
    signal.signal(signal.SIGALRM, stop)
    signal.setitimer(signal.ITIMER_REAL, given.cap * own)
    started = time.perf_counter()
    try:
        stock()
    finally:
        theirs = time.perf_counter() - started
        print(f"stock: {theirs:.0f} s, {theirs / own:.1f}x ours")
