"""scranpy's MNN, on 20 principal components of z-scores. It is not the paper's FastMNN."""

import numpy as np
from anndata import AnnData

from cytovi_workflow.benchmark.comparators.base import Integrated, Options, peer_input
from cytovi_workflow.benchmark.inputs import codes
from cytovi_workflow.core import keys

COMPONENTS = 20


def integrate(cells: AnnData, options: Options) -> Integrated:
    from knncolle import KmknnParameters
    from scranpy import correct_mnn

    values = peer_input(cells, options, standardised=True)
    centred = values - values.mean(axis=0)
    axes = np.linalg.eigh(centred.T @ centred).eigenvectors[:, ::-1][:, :COMPONENTS]
    components = centred @ axes
    batch = codes(cells.obs[keys.BATCH]).tolist()
    # Exact search, as in batchelor, which is also the faster with so few dimensions.
    corrected = correct_mnn(
        components.T, batch, nn_parameters=KmknnParameters(), num_threads=options.threads
    )["corrected"].T
    return Integrated(corrected, before=values, after=values + (corrected - components) @ axes.T)
