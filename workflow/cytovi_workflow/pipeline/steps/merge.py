"""Join the samples, and draw the balanced subsample."""

import logging
from pathlib import Path

from cytovi_workflow.cohort.merging import draw_subsample
from cytovi_workflow.cohort.model_sample import ModelSample
from cytovi_workflow.config.model import Subsample
from cytovi_workflow.core import keys

log = logging.getLogger(__name__)


def run(
    events: list[Path], subsample: Path, members: list[ModelSample], settings: Subsample, seed: int
) -> None:
    cells = draw_subsample(events, members, settings.cells, seed)
    shared = cells.var[keys.BACKBONE].sum()
    log.info("Drew %d cells with %d markers, %d of them shared.", *cells.shape, shared)
    cells.write_h5ad(subsample)
