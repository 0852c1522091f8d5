"""Labels for every event, from the nearest labelled cells in the latent space."""

import numpy as np
import pandas as pd
from anndata import AnnData

from cytovi_workflow.core import keys
from cytovi_workflow.core.neighbours import NeighbourIndex, vote

LABEL_NEIGHBOURS = 20
RARITY_POWER = 0.4


class Labeller:
    """The winner of a vote among an event's 20 nearest labelled cells, with its share."""

    def __init__(
        self,
        latent: np.ndarray,
        labels: pd.Series,
        seed: int,
        weighted: bool = False,
        unknown_above: float | None = None,
    ) -> None:
        known = labels.notna().to_numpy()
        self.names, self.codes = labels.cat.categories, labels.cat.codes.to_numpy()[known]
        self.index = NeighbourIndex(latent[known], seed)
        self.weighted, self.unknown_above = weighted, unknown_above
        if unknown_above:
            self.names = self.names.union([keys.UNKNOWN], sort=False)

    def _vote(self, latent: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        indices = self.index.search(latent, LABEL_NEIGHBOURS)[1]
        winner, share = vote(self.codes, indices)
        if self.weighted and len(split := np.flatnonzero(share < 1)):
            # By count alone, a rare type that borders on a common one loses even at its centre.
            votes, size = self.codes[indices[split]], len(self.names)
            weights = np.bincount(self.codes)[votes] ** -RARITY_POWER
            slots = votes + size * np.arange(len(split))[:, None]
            totals = np.bincount(slots.ravel(), weights.ravel(), size * len(split)).reshape(
                -1, size
            )
            winner[split], share[split] = totals.argmax(1), totals.max(1) / totals.sum(1)
        return winner, share

    def columns(self, latent: np.ndarray, novelty: np.ndarray | None = None) -> dict[str, object]:
        winner, share = self._vote(latent)
        if self.unknown_above and novelty is not None:
            unknown = novelty > self.unknown_above
            winner[unknown], share[unknown] = self.names.get_loc(keys.UNKNOWN), 0
        return {
            keys.PREDICTED_LABEL: pd.Categorical.from_codes(winner, self.names),
            keys.LABEL_CONFIDENCE: share,
        }


def labeller_for(cells: AnnData, seed: int) -> Labeller | None:
    if keys.LABEL not in cells.obs:
        return None
    return Labeller(cells.obsm[keys.LATENT], cells.obs[keys.LABEL], seed)
