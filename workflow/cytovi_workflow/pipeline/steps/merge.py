"""Join the samples, and draw the balanced subsample."""

import logging
from pathlib import Path

from threadpoolctl import threadpool_limits

from cytovi_workflow.cohort.merging import draw_subsample
from cytovi_workflow.cohort.model_sample import ModelSample
from cytovi_workflow.config.model import Model, Subsample
from cytovi_workflow.core import keys
from cytovi_workflow.model.correction.signal import without_failed_stains

log = logging.getLogger(__name__)


def run(
    events: list[Path],
    subsample: Path,
    members: list[ModelSample],
    settings: Subsample,
    model: Model | None,
    seed: int,
    threads: int = 1,
) -> None:
    """There is no `model` under `reference:`, whose encoder needs its markers, failed or not."""
    # Matrix products round otherwise on several threads, and results must not depend on the cores.
    with threadpool_limits(1):
        cells = draw_subsample(events, members, settings.cells, seed, threads)
        if model:
            cells = without_failed_stains(cells, model, seed)
    shared = cells.var[keys.BACKBONE].sum()
    log.info("Drew %d cells with %d markers, %d of them shared.", *cells.shape, shared)
    cells.write_h5ad(subsample)
