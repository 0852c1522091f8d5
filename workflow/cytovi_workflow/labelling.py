"""Labels for every event, from the nearest labelled cells in the latent space."""

import numpy as np
import pandas as pd
from anndata import AnnData

from cytovi_workflow import keys
from cytovi_workflow.neighbours import NeighbourIndex, vote

LABEL_NEIGHBOURS = 20


class Labeller:
    """The majority label among an event's 20 nearest labelled cells, with its share."""

    def __init__(self, latent: np.ndarray, labels: pd.Series, seed: int) -> None:
        known = labels.notna().to_numpy()
        self.names, self.codes = labels.cat.categories, labels.cat.codes.to_numpy()[known]
        self.index = NeighbourIndex(latent[known], seed)

    def columns(self, latent: np.ndarray) -> dict[str, object]:
        winner, share = vote(self.codes, self.index.search(latent, LABEL_NEIGHBOURS)[1])
        return {
            keys.PREDICTED_LABEL: pd.Categorical.from_codes(winner, self.names),
            keys.LABEL_CONFIDENCE: share,
        }


def labeller_for(cells: AnnData, seed: int) -> Labeller | None:
    if keys.LABEL not in cells.obs:
        return None
    return Labeller(cells.obsm[keys.LATENT], cells.obs[keys.LABEL], seed)
