"""scvi-tools' own `CYTOVI.train`, with the KL warm-up of the paper's scripts."""

import numpy as np
import pandas as pd
from anndata import AnnData

from cytovi_workflow.benchmark.comparators.base import Integrated, Options, peer_input
from cytovi_workflow.core import keys

# With the default of 400, training stops early during the warm-up and corrects next to nothing.
WARM_UP_EPOCHS = 50


def integrate(cells: AnnData, options: Options) -> Integrated:
    import scvi

    from cytovi_workflow.model.device import choose_device

    scvi.settings.seed = options.seed
    values = peer_input(cells, options)
    obs = pd.DataFrame({keys.BATCH: cells.obs[keys.BATCH].astype(str).to_numpy()}).rename(index=str)
    own = AnnData(values.astype(np.float32), obs=obs)
    scvi.external.CYTOVI.setup_anndata(own, batch_key=keys.BATCH)
    model = scvi.external.CYTOVI(own)
    model.train(
        max_epochs=options.settings.stock_epochs,
        n_epochs_kl_warmup=WARM_UP_EPOCHS,
        accelerator=choose_device(options.recipe.training.device).type,
        enable_progress_bar=False,
    )
    corrected = np.asarray(model.get_normalized_expression())
    return Integrated(model.get_latent_representation(), before=values, after=corrected)
