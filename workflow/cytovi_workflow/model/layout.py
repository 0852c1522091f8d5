"""Which markers, batches and covariates a model knows, and how cells map onto them."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from anndata import AnnData
from pydantic import BaseModel

from cytovi_workflow.config.model import Model
from cytovi_workflow.core import keys
from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.core.markers import marker_key
from cytovi_workflow.core.neighbours import rows_by_code

GROUP_COLUMNS = [keys.BATCH, keys.PANEL, keys.TECHNOLOGY]


class Group(BaseModel):
    """One batch of one panel: what the decoder calls a batch."""

    batch: str
    panel: str
    technology: str
    measured: list[bool]

    @property
    def identity(self) -> tuple[str, str, str]:
        return self.batch, self.panel, self.technology


def _distinct(columns: list[Any], count: int) -> tuple[np.ndarray, np.ndarray]:
    """The first row of each combination, and each row's code. A groupby takes milliseconds."""
    codes = np.zeros(count, dtype=np.int64)
    for column in columns:
        own, levels = pd.factorize(column, use_na_sentinel=False)
        codes = pd.factorize(codes * len(levels) + own)[0]
    return np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1)), codes


def _identities(obs: pd.DataFrame) -> tuple[list[tuple[str, ...]], np.ndarray]:
    """The distinct combinations of batch, panel and technology, and each cell's among them."""
    given = {name: obs[name].values for name in GROUP_COLUMNS if name in obs}
    first, codes = _distinct(list(given.values()), len(obs))
    columns = [
        given[name][first] if name in given else ["all"] * len(first) for name in GROUP_COLUMNS
    ]
    return [tuple(map(str, identity)) for identity in zip(*columns, strict=True)], codes


def level_codes(values: pd.Series, levels: list[str]) -> np.ndarray:
    """Each value's index in `levels`, or -1."""
    codes, seen = pd.factorize(values)
    return np.append(pd.Index(levels).get_indexer(seen.astype(str)), -1)[codes]


def _levels(values: pd.Series) -> list[str]:
    return sorted(map(str, values.dropna().unique()))


def _encoded(markers: list[str], backbone: np.ndarray, wanted: list[str] | None) -> list[bool]:
    if not backbone.any():
        raise WorkflowError("No marker is measured in every sample, so nothing links the panels.")
    if wanted is None:
        return backbone.tolist()
    shared = {marker_key(name): name for name, kept in zip(markers, backbone, strict=True) if kept}
    if missing := [name for name in wanted if marker_key(name) not in shared]:
        raise WorkflowError(
            f"model.encoder_markers names {', '.join(missing)}, but the markers measured in every "
            f"sample are {', '.join(shared.values())}."
        )
    chosen = set(map(marker_key, wanted))
    return [marker_key(name) in chosen for name in markers]


class Layout(BaseModel):
    markers: list[str]
    backbone: list[bool]
    encoded: list[bool]
    groups: list[Group]
    categorical: dict[str, list[str]]
    """Levels of each categorical covariate."""
    continuous: dict[str, tuple[float, float]]
    """Mean and standard deviation of each continuous covariate."""
    labels: list[str]
    """The components of a label-informed prior."""

    @classmethod
    def of(cls, cells: AnnData, settings: Model) -> Self:
        obs, measured = cells.obs, ~np.isnan(cells.X)
        markers, backbone = list(cells.var_names), measured.all(axis=0)
        identities, codes = _identities(obs)
        members = {identities[code]: rows for code, rows in rows_by_code(codes)}
        groups = [
            Group(
                batch=batch, panel=panel, technology=kind, measured=measured[rows].any(0).tolist()
            )
            for (batch, panel, kind), rows in sorted(members.items())
        ]
        labels = []
        if settings.prior == "labels":
            labels = _levels(obs[keys.LABEL]) if keys.LABEL in obs else []
            if len(labels) < 2:
                raise WorkflowError("model.prior: labels needs cells with two labels or more.")
        numbers = {name: obs[name].astype(float) for name in settings.continuous_covariates}
        return cls(
            markers=markers,
            backbone=backbone.tolist(),
            encoded=_encoded(markers, backbone, settings.encoder_markers),
            groups=groups,
            categorical={name: _levels(obs[name]) for name in settings.categorical_covariates},
            continuous={name: (x.mean(), x.std(ddof=0) or 1.0) for name, x in numbers.items()},
            labels=labels,
        )

    @property
    def measured(self) -> np.ndarray:
        """Groups by markers."""
        return np.array([group.measured for group in self.groups])

    @property
    def group_names(self) -> list[str]:
        return [f"{code}: {group.batch}, {group.panel}" for code, group in enumerate(self.groups)]

    def level_of_groups(self, column: str) -> np.ndarray:
        """A code per group for its batch, panel or technology."""
        return np.unique([getattr(group, column) for group in self.groups], return_inverse=True)[1]

    def group_codes(self, obs: pd.DataFrame) -> np.ndarray:
        known: dict[tuple[str, ...], int] = {
            group.identity: code for code, group in enumerate(self.groups)
        }
        identities, codes = _identities(obs)
        for identity in identities:
            if identity not in known:
                raise WorkflowError(
                    f"The model has not seen batch '{identity[0]}' with panel '{identity[1]}'. "
                    "Map new batches with `reference:`."
                )
        return np.array([known[identity] for identity in identities], dtype=np.int64)[codes]

    def label_codes(self, obs: pd.DataFrame) -> np.ndarray:
        if keys.LABEL not in obs:
            return np.full(len(obs), -1)
        return level_codes(obs[keys.LABEL], self.labels)

    def standardised(self, obs: pd.DataFrame) -> dict[str, np.ndarray]:
        """The continuous covariates as the model takes them."""
        return {
            name: (obs[name].astype(float).to_numpy() - mean) / sd
            for name, (mean, sd) in self.continuous.items()
        }

    def _condition(self, numbers: list[float], shares: list[np.ndarray]) -> np.ndarray:
        # scvi-tools' order of inputs; it gives a covariate with one level no input at all.
        return np.concatenate([numbers, *(share for share in shares if len(share) > 1)])

    def conditions(self, obs: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """The distinct rows of batch and covariate inputs, and each cell's row among them."""
        columns = [self.group_codes(obs)]
        for name, levels in self.categorical.items():
            columns.append(level_codes(obs[name], levels))
            if (columns[-1] < 0).any():
                raise WorkflowError(f"Covariate '{name}' must be one of {', '.join(levels)}.")
        sizes = [len(self.groups), *map(len, self.categorical.values())]
        numbers = list(self.standardised(obs).values())
        first, codes = _distinct([*columns, *numbers], len(obs))
        rows = [
            self._condition(
                [column[row] for column in numbers],
                [np.arange(size) == x[row] for size, x in zip(sizes, columns, strict=True)],
            )
            for row in first
        ]
        return np.array(rows, dtype=np.float32), codes

    def average_condition(self, groups: np.ndarray | Sequence[int]) -> np.ndarray:
        """The input halfway between some groups, with every covariate at its average."""
        share = np.bincount(groups, minlength=len(self.groups)) / len(groups)
        even = [np.full(len(levels), 1 / len(levels)) for levels in self.categorical.values()]
        return self._condition([0.0] * len(self.continuous), [share, *even]).astype(np.float32)
