from pathlib import Path
from typing import Any

from anndata import AnnData

from cytovi_workflow.core import keys
from cytovi_workflow.ingest.plan import open_request
from cytovi_workflow.pp._prepare import ingest_cohort, ingest_config
from cytovi_workflow.sheets.obs_columns import sheet_table
from cytovi_workflow.sheets.samples import read_samples


def read_cohort(
    samples: str | Path, *, markers: str | Path | None = None, **sections: Any
) -> AnnData:
    """Read the files of a sample sheet: compensated, cleaned and transformed as in the workflow.

    Every event is held in memory. For a cohort that is too large for that, run the workflow.

    Parameters
    ----------
    samples
        The sample sheet.
    markers
        A marker sheet.
    **sections
        The config's keys on input, such as `transform={"cofactor": 150}`, `compensation`,
        `cleaning`, `controls="controls.tsv"` and `barcodes="key.csv"`. With `reference`, markers
        are transformed as that reference's were.

    Returns
    -------
    AnnData
        The retained events by the markers of all panels, with NaN where a sample lacks a marker.
        `obs` has the sheet's columns. `uns["plan"]` says in words what was done, and
        `uns["cleaning"]` counts what each step removed.

    Examples
    --------
    >>> adata = cw.io.read_cohort("samples.tsv", markers="markers.tsv")
    >>> print(adata.uns["plan"])
    """
    config = ingest_config(markers, **sections)
    listed = read_samples(Path(samples).expanduser())
    cells = ingest_cohort(listed, config, open_request)
    sheet = sheet_table({sample.name: sample.metadata for sample in listed})
    rows = sheet.index.get_indexer(cells.obs[keys.SAMPLE].cat.categories)
    for name, own in sheet.items():
        cells.obs[name] = own.array.take(rows[cells.obs[keys.SAMPLE].cat.codes])
    return cells
