"""Harmony, by harmonypy with its defaults, on z-scores. So few markers need no PCA."""

import numpy as np
from anndata import AnnData

from cytovi_workflow.benchmark.comparators.base import Integrated, Options, peer_input
from cytovi_workflow.benchmark.inputs import codes
from cytovi_workflow.core import keys


def integrate(cells: AnnData, options: Options) -> Integrated:
    from harmonypy import run_harmony

    values = peer_input(cells, options, standardised=True)
    fitted = run_harmony(
        values,
        {keys.BATCH: codes(cells.obs[keys.BATCH])},
        keys.BATCH,
        random_state=options.seed,
        ncores=options.threads,
        verbose=False,
    )
    corrected = np.asarray(fitted.Z_corr)
    return Integrated(corrected, before=values, after=corrected)
