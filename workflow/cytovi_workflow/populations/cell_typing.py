"""Cell types from the gates, except where labels say otherwise."""

import numpy as np
import pandas as pd
from pydantic import BaseModel

from cytovi_workflow.core import keys
from cytovi_workflow.populations.gating import Gating, Name

FEWEST_CELLS, FEWEST_SHARE = 5, 5e-5


class Typing(BaseModel):
    gating: Gating
    names: list[Name]
    """Those of the gates, then those of the labels."""
    labelled_samples: list[str] = []
    mostly_labelled: list[int] = []
    """In samples without labels, these of the gates' types give way to predicted labels."""
    too_rare: list[int] = []

    def _code_of(self, labels: pd.Series) -> np.ndarray:
        code_of = {name.cell_type: code for code, name in enumerate(self.names)}
        return np.array([*(code_of.get(x, -1) for x in labels.cat.categories), -1])[
            labels.cat.codes
        ]

    def learn_labels(self, obs: pd.DataFrame, gated: np.ndarray) -> None:
        """A label belongs to the lineage that the gates give most of its cells, if they do."""
        has_label, known = obs[keys.LABEL].notna(), {name.cell_type for name in self.names}
        lineages = pd.Series(np.array([name.lineage for name in self.names])[gated], obs.index)
        for label, own in lineages.groupby(obs[keys.LABEL], observed=True):
            shares = own.value_counts(normalize=True)
            is_within = shares.iloc[0] > 0.75 and shares.index[0] != keys.UNASSIGNED
            if label not in known:
                self.names.append(Name(label, shares.index[0] if is_within else label, ""))
        self.labelled_samples = list(obs[keys.SAMPLE][has_label].unique())
        within = obs[keys.SAMPLE].isin(self.labelled_samples).to_numpy()
        shares = has_label[within].groupby(gated[within]).mean()
        self.mostly_labelled = list(map(int, shares.index[shares >= 0.5]))

    def overrule(self, obs: pd.DataFrame, types: np.ndarray, confidence: np.ndarray) -> None:
        """Let labels replace the gates' `types` and `confidence`."""
        if self.labelled_samples and keys.PREDICTED_LABEL in obs:
            rows = (
                np.isin(types, self.mostly_labelled)
                & ~obs[keys.SAMPLE].isin(self.labelled_samples).to_numpy()
            )
            types[rows] = self._code_of(obs[keys.PREDICTED_LABEL])[rows]
            confidence[rows] = obs[keys.LABEL_CONFIDENCE].to_numpy()[rows]
        if self.labelled_samples and keys.LABEL in obs:
            rows = (given := self._code_of(obs[keys.LABEL])) >= 0
            types[rows], confidence[rows] = given[rows], 1

    def learn_rare(self, obs: pd.DataFrame, types: np.ndarray) -> None:
        """The gates' types with too few cells to be believed, unless a label names them."""
        sizes = np.bincount(types, minlength=len(self.names))[: len(self.gating.names) - 1]
        rare = np.flatnonzero(sizes < max(FEWEST_CELLS, FEWEST_SHARE * len(types)))
        labelled = self._code_of(obs[keys.LABEL]) if self.labelled_samples else rare[:0]
        self.too_rare = np.setdiff1d(rare, labelled).tolist()

    def drop_rare(self, types: np.ndarray, confidence: np.ndarray) -> None:
        rows = np.isin(types, self.too_rare)
        types[rows], confidence[rows] = len(self.gating.names) - 1, 0
