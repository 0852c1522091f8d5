"""A hierarchy of gates, fitted to a cohort, that names every cell."""

from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel

from cytovi_workflow.core.keys import UNASSIGNED
from cytovi_workflow.populations.arrays import Floats
from cytovi_workflow.populations.definitions import CellType, Definitions
from cytovi_workflow.populations.gate import Cut, Gate
from cytovi_workflow.populations.profiles import like_units
from cytovi_workflow.populations.stain_levels import StainLevels

CELLS_PER_BLOCK = 8192
"""Few enough for the work on them to stay in the processor's cache."""


class Name(NamedTuple):
    cell_type: str
    lineage: str
    ontology: str


def _present(definitions: Definitions, silent: set[Cut]) -> Definitions:
    """Without the types that need a marker which no population has: it would name background."""
    kept: dict[str, CellType] = {}
    for one in definitions.types:
        rows = [
            [term for term in row if term[:2] not in silent]
            for row in one.rows
            if not any(term.above and term[:2] in silent for term in row)
        ]
        if rows and (not one.parent or one.parent in kept):
            kept[one.name] = one.model_copy(update={"rows": rows})
    absent = [one.name for one in definitions.types if one.name not in kept]
    return definitions.model_copy(update={"types": list(kept.values()), "absent": absent})


class Gating(BaseModel):
    markers: list[str]
    units: Floats
    """What each marker is divided by: 1, unless it is on a far wider scale, as scatter is."""
    definitions: Definitions
    levels: StainLevels
    given: list[int]
    """The markers with a threshold of the user's, which holds for a cell's own value."""
    gates: list[Gate] = []
    """Parents come first."""

    @classmethod
    def fit(cls, cells: pd.DataFrame, definitions: Definitions, given: Mapping[Cut, float]) -> Self:
        """`cells` are in random order. `given` are thresholds that the user has set."""
        markers, values = list(cells), cells.to_numpy(np.float32)
        units = like_units(values)
        values = np.ascontiguousarray(values / units)
        given = {cut: value / units[markers.index(cut[0])] for cut, value in given.items()}
        levels = StainLevels.fit(values)
        silent: set[Cut] = {
            (marker, level)
            for marker in np.compress(levels.silent, markers)
            for level in ("positive", "high")
        }
        definitions = _present(definitions, silent - set(given))
        gating = cls(
            markers=markers,
            units=units,
            definitions=definitions,
            levels=levels,
            given=[markers.index(marker) for marker, _ in given],
        )
        values = np.maximum(values, levels.floor)
        defining = np.flatnonzero(np.isin(markers, definitions.markers))
        members = {"": np.arange(len(values))}
        for parent in ["", *(one.name for one in definitions.types)]:
            if children := definitions.children(parent):
                own, gated = gating._seen_by(parent, values[members[parent]])
                gating.gates.append(gate := Gate.fit(children, markers, gated, levels, given))
                gate.fit_resemblance(own, gated, defining, levels.span)
                found = gate.call(own, gated)[0]
                members |= {
                    name: members[parent][found == at] for at, name in enumerate(gate.types)
                }
        return gating

    def _seen_by(self, parent: str, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Lineages are islands, which smoothing sets apart. Subsets are cut from a continuum."""
        if parent:
            return values, values
        smoothed = self.levels.smoothed(values)
        smoothed[:, self.given] = values[:, self.given]
        return values, smoothed

    @property
    def names(self) -> list[Name]:
        """What `call`'s codes stand for. Cells that fit no child of their type are its 'other'."""
        names = []
        for one in self.definitions.types:
            children = [child for child in self.definitions.children(one.name) if not child.implied]
            other = f"{one.name}, other"
            is_split = any(child.lineage != one.lineage for child in children)
            names.append(
                Name(
                    other if children else one.name,
                    other if is_split else one.lineage,
                    one.ontology,
                )
            )
        return [*names, Name(UNASSIGNED, UNASSIGNED, "")]

    def thresholds(self, parent: str) -> dict[Cut, float]:
        """Those that share out a parent's cells, on the scale of the values."""
        gate = next(gate for gate in self.gates if gate.parent == parent)
        return dict(zip(gate.cuts, gate.thresholds * self.units[gate.columns], strict=True))

    def members(self, codes: np.ndarray, name: str) -> np.ndarray:
        """Which cells are of a type or of one below it. The empty name stands for all."""
        below = {name}
        for one in self.definitions.types:
            if one.parent in below:
                below.add(one.name)
        within = [one.name in below for one in self.definitions.types]
        return np.array([*within, not name])[codes]

    def _call_block(self, values: np.ndarray, codes: np.ndarray, confidence: np.ndarray) -> None:
        code_of = {one.name: code for code, one in enumerate(self.definitions.types)}
        for gate in self.gates:
            rows = np.flatnonzero(codes == code_of.get(gate.parent, len(code_of)))
            if len(rows):
                found, sure = gate.call(*self._seen_by(gate.parent, values.take(rows, axis=0)))
                named = found >= 0
                codes[rows[named]] = np.array([code_of[name] for name in gate.types])[found[named]]
                confidence[rows[named]] *= sure[named]

    def call(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's place in `names`, and the confidence in it. Columns follow `markers`."""
        unassigned = len(self.definitions.types)
        codes, confidence = np.full(len(values), unassigned), np.ones(len(values), np.float32)
        for start in range(0, len(values), CELLS_PER_BLOCK):
            block = slice(start, start + CELLS_PER_BLOCK)
            floored = np.maximum(values[block] / self.units, self.levels.floor)
            self._call_block(floored, codes[block], confidence[block])
        confidence[codes == unassigned] = 0
        return codes, confidence
