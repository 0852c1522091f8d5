"""krieg_pd1 from FCS to report with default settings, against the same steps with stock tools.

python benchmarks/end_to_end.py              # stock in full, which takes an hour or so
python benchmarks/end_to_end.py --shorten    # stock's two longest steps cut short and extrapolated

Stock reads, transforms, scales, trains with the paper's KL warm-up, and gives the latent, corrected
expression, scanpy's neighbours, Leiden and UMAP, and abundance scores. It does no cleaning,
statistics, benchmark or report, all of which our time includes.
"""

import argparse
import os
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

SHEET = Path(os.environ["CYTOVI_TEST_DATA"]).resolve() / "krieg_pd1/samples.tsv"
WARM_UP_EPOCHS, SHORT_EPOCHS, SHORT_SHARE = 50, 2, 8
seconds: dict[str, float] = {}


@contextmanager
def timed(step: str, times: float = 1) -> Iterator[None]:
    start = time.perf_counter()
    yield
    seconds[step] = times * (time.perf_counter() - start)
    print(f"stock {step}: {seconds[step]:.0f} s{' (extrapolated)' * (times != 1)}", flush=True)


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


def stock(shorten: bool) -> float:
    with timed("import and read"):
        import scanpy
        from scvi.external import CYTOVI, cytovi

        cells = read_cohort()
        cells.layers["raw"] = cells.X
        cytovi.transform_arcsinh(cells, global_scaling_factor=5)
        cytovi.scale(cells, batch_key="batch")
        CYTOVI.setup_anndata(cells, layer="scaled", batch_key="batch", sample_key="sample")
        model = CYTOVI(cells)
    # Cut short, it is counted to the end of the warm-up only, which is less than it needs.
    with timed("training", WARM_UP_EPOCHS / SHORT_EPOCHS if shorten else 1):
        epochs = SHORT_EPOCHS if shorten else 1000
        model.train(epochs, n_epochs_kl_warmup=WARM_UP_EPOCHS, enable_progress_bar=False)
    with timed("latent and corrected expression"):
        cells.obsm["X_CytoVI"] = model.get_latent_representation()
        model.get_normalized_expression()
    with timed("neighbours, Leiden and UMAP"):
        scanpy.pp.neighbors(cells, use_rep="X_CytoVI")
        scanpy.tl.leiden(cells, flavor="igraph", n_iterations=2)
        scanpy.tl.umap(cells)
    # Its cost is quadratic in cells.
    with timed("abundance scores", SHORT_SHARE**2 if shorten else 1):
        scored = cells[:: SHORT_SHARE if shorten else 1].copy()
        model.differential_abundance(scored, groupby="condition", batch_size=1024)
    return sum(seconds.values())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--shorten", action="store_true")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        own = ours(Path(scratch))
    theirs = stock(given.shorten)
    print(f"stock: {theirs:.0f} s, {theirs / own:.0f}x ours")
