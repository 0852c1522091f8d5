import json
from collections.abc import Sequence
from pathlib import Path

import anndata
import pandas as pd
from anndata import AnnData

from cytovi_workflow.core import keys
from cytovi_workflow.core.errors import WorkflowError, some
from cytovi_workflow.core.ordering import natural_order
from cytovi_workflow.formats.h5ad_parts import read_parts
from cytovi_workflow.populations.catalogue import read_catalogue
from cytovi_workflow.pp._cohort import CATALOGUE, GATES

COHORT = "cohort.h5ad"


def results_folder(given: str | Path) -> Path:
    folder = Path(given).expanduser()
    for results in (folder, folder / "results"):
        if (results / COHORT).is_file():
            return results
    raise WorkflowError(
        f"{folder} has no {COHORT}, nor has its results/. Give the folder of a finished analysis."
    )


def _with_tables(adata: AnnData, results: Path) -> AnnData:
    """Add what the API keeps in `uns` and the workflow in files, as far as this analysis has it."""
    if keys.CLUSTER_NAME in adata.obs and (path := results / "annotation/cell_types.tsv").is_file():
        adata.uns[CATALOGUE] = read_catalogue(path)
    if (path := results / "work/populations.json").is_file():
        adata.uns[GATES] = json.dumps(json.loads(path.read_bytes())["typing"])
    if (path := results / "mapping/drift.tsv").is_file():
        adata.uns["drift"] = pd.read_csv(path, sep="\t", dtype={keys.SAMPLE: str, keys.BATCH: str})
    return adata


def read_results(folder: str | Path, *, samples: str | Sequence[str] | None = None) -> AnnData:
    """Open a finished analysis, of this release or an earlier one.

    Parameters
    ----------
    folder
        The analysis's folder, or its `results/`.
    samples
        Read every event of these samples, or of `"all"`. Default: the cohort's subsample, which
        suits plots and fits in memory. It is not for counting cells, since it favours rare ones.

    Returns
    -------
    AnnData
        With the layers and columns that :doc:`outputs` describes.
    """
    results = results_folder(folder)
    if samples is None:
        return _with_tables(anndata.read_h5ad(results / COHORT), results)
    files = {
        str(read_parts(path, f"obs/{keys.SAMPLE}/categories")[0][0]): path
        for path in (results / "samples").glob("*.h5ad")
    }
    if isinstance(samples, str):
        samples = natural_order(files) if samples == "all" else [samples]
    if not (wanted := list(dict.fromkeys(samples))) or set(wanted) - set(files):
        raise WorkflowError(
            f"{results / 'samples'} has no sample {some(n for n in wanted if n not in files)}. "
            f"It has {some(natural_order(files), 30) or 'none'}."
        )
    events = anndata.concat([anndata.read_h5ad(files[name]) for name in wanted], merge="same")
    (events.uns,) = read_parts(results / COHORT, "uns")
    return _with_tables(events, results)
