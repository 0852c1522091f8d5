"""One sample's gates and spillover in a FlowJo 10 workspace. FlowKit evaluates the gates."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import flowkit
import numpy as np

from cytovi_workflow.config.cleaning import Workspace
from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.formats.fcs.read import TIME
from cytovi_workflow.formats.source import Source
from cytovi_workflow.ingest import workspace_entry as entry
from cytovi_workflow.ingest.compensate import Spillover
from cytovi_workflow.ingest.record import GateCount
from cytovi_workflow.ingest.workspace_entry import UNCOMPENSATED, Population, find_sample

__all__ = ["Gated", "Gating", "find_sample"]
BLOCK = 200_000


@dataclass
class Gated:
    population: np.ndarray | None
    label_names: list[str]
    label_codes: np.ndarray
    counts: list[GateCount]


def _time_factor(axis: Any, source: Source, column: int) -> float:
    """From seconds by `$TIMESTEP` to FlowJo's time, which is the stored value times a gain."""
    try:
        gain, step = float(axis.get("gain", "")), source.time_step
        top = float(axis.xpath("string(@*[local-name()='maxRange'])"))
    except ValueError:
        return 1
    if not gain > 0:
        return 1
    # Other programs write a gain of 1 on every axis, with ranges in seconds.
    is_placeholder = gain == 1 and source.preview[:, column].max() / step > 2 * top
    return 1 if is_placeholder else gain / step


class Gating:
    def __init__(self, settings: Workspace, source: Source, sample: Any) -> None:
        self.file = Path(settings.file).name
        sample = entry.with_plain_names(sample)
        nodes = entry.populations(sample)
        columns = {name.replace("/", "_"): n for n, name in enumerate(source.detectors)}
        columns |= {name: n for n, name in enumerate(source.detectors)}
        columns |= {name + UNCOMPENSATED: n for name, n in columns.items()}
        try:
            self.problems, scales = entry.readable_part(sample, columns)
            self.readable = [path for path in nodes if path not in self.problems]
            self.name, parsed = entry.read(sample, self.readable, scales)
        except WorkflowError as error:
            raise WorkflowError(f"FlowKit cannot read its entry in {self.file}: {error}") from None
        self.strategy = parsed["gating_strategy"]

        self.spillover = None
        if found := parsed["compensation"]:
            detectors = list(found["matrix"].detectors)
            self.spillover = Spillover(detectors, found["matrix_array"], self.file)

        names = list(self.spillover.detectors) if self.spillover and self.readable else []
        if absent := sorted(set(names) - set(columns)):
            raise WorkflowError(
                f"{self.file} uses channels that the file lacks: {', '.join(absent)}."
            )
        names += sorted({name for path in self.readable for name in entry.channels(nodes[path])})
        self.columns = {name: columns[name] for name in names}
        axes = entry.axes(sample)
        self.factors = [
            _time_factor(axes[name], source, column) if TIME.match(name) and name in axes else 1
            for name, column in self.columns.items()
        ]

        counts = {path: node.get("count", "") for path, node in nodes.items()}
        self.flowjo_counts = {path: int(n) if n.isdecimal() else None for path, n in counts.items()}
        self.population = self._find(settings.population) if settings.population else None
        if settings.labels == "leaves":
            parents = {path[:-1] for path in nodes}
            self.labels = [path for path in self.readable if path not in parents]
        else:
            self.labels = [self._find(name) for name in settings.labels if nodes]

    def _ending_in(self, name: str) -> list[Population]:
        wanted = "/" + name.strip("/").casefold()
        spelt = {path: "/" + "/".join(path).casefold() for path in self.flowjo_counts}
        whole = [path for path, text in spelt.items() if text == wanted]
        return whole or [path for path, text in spelt.items() if text.endswith(wanted)]

    def _find(self, name: str) -> Population:
        if len(hits := self._ending_in(name)) == 1:
            if problem := self.problems.get(hits[0]):
                raise WorkflowError(
                    f"The population '{name}' of {self.file} is unusable: {problem}."
                )
            return hits[0]
        choices = ", ".join(
            "/".join(path) if hits else path[-1] for path in hits or self.flowjo_counts
        )
        count = "several populations" if hits else "no population"
        raise WorkflowError(f"{self.file} has {count} '{name}' for it. Choose from: {choices}.")

    def _short_name(self, path: Population) -> str:
        endings = ("/".join(path[-n:]) for n in range(1, len(path) + 1))
        return next((name for name in endings if len(self._ending_in(name)) == 1), "/".join(path))

    def apply(self, values: np.ndarray) -> Gated:
        """Gate every event, from decoded values that are not yet compensated."""
        inside = {path: np.zeros(len(values), bool) for path in self.readable}
        for start in range(0, len(values) if inside else 0, BLOCK):
            block = np.nan_to_num(values[start : start + BLOCK, list(self.columns.values())])
            block = block * self.factors
            sample = flowkit.Sample(
                block, self.name, channel_labels=list(self.columns), subsample=0
            )
            results = self.strategy.gate_sample(sample)
            for path, members in inside.items():
                found = results.get_gate_membership(path[-1], ("root", *path[:-1]))
                members[start : start + BLOCK] = found

        # A subpopulation wins over its parent; an event in two unrelated ones has no label.
        labels = sorted(set(self.labels), key=lambda path: (len(path), path))
        codes, torn = np.full(len(values), -1, np.int16), np.zeros(len(values), bool)
        for code, path in enumerate(labels):
            unrelated = [n for n, other in enumerate(labels) if path[: len(other)] != other]
            torn |= inside[path] & np.isin(codes, unrelated)
            codes[inside[path]] = code
        codes[torn] = -1
        counts = [
            GateCount(
                population="/".join(path),
                events=int(inside[path].sum()) if path in inside else None,
                flowjo_events=count,
                problem=self.problems.get(path, ""),
            )
            for path, count in self.flowjo_counts.items()
        ]
        kept = inside[self.population] if self.population else None
        return Gated(kept, list(map(self._short_name, labels)), codes, counts)
