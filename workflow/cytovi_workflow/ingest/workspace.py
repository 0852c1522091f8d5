"""One sample's gates and spillover in a FlowJo 10 workspace. FlowKit evaluates the gates."""

import copy
import io
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import flowkit
import numpy as np
from lxml import etree

from cytovi_workflow.config.cleaning import Workspace
from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.formats.source import Source
from cytovi_workflow.ingest.compensate import Spillover
from cytovi_workflow.ingest.record import GateCount

BLOCK = 200_000
NODES = ("Population", "AndNode", "OrNode", "NotNode")
Population = tuple[str, ...]
"""A gate's path below the root."""


@dataclass
class Gated:
    population: np.ndarray | None
    label_names: list[str]
    label_codes: np.ndarray
    counts: list[GateCount]


@cache
def _parse(path: str) -> Any:
    try:
        root = etree.parse(path, etree.XMLParser(resolve_entities=False)).getroot()
    except (OSError, etree.XMLSyntaxError) as error:
        raise WorkflowError(f"{path} is not a FlowJo 10 workspace: {error}") from None
    if root.find("SampleList") is None:
        raise WorkflowError(f"{path} is not a FlowJo 10 workspace: it lists no samples.")
    return root


def find_sample(settings: Workspace, source: Source) -> Any:
    """The workspace's entry for a file: by its path's ending, its name, or its `$FIL`."""

    def fit(sample: Any) -> tuple[int, bool, bool, bool]:
        node, uri = sample.find("SampleNode"), sample.xpath("string(DataSet/@uri)")
        pairs = zip(unquote(uri).split("/")[::-1], source.path.resolve().parts[::-1], strict=False)
        shared = [*(theirs.casefold() == ours.casefold() for theirs, ours in pairs), False]
        same_size = node.get("count") == str(source.n_events)
        same_name = node.get("name").casefold() == source.path.name.casefold()
        same_original = same_size and node.get("name") == source.keywords.get("$FIL")
        return shared.index(False), same_name and same_size, same_name, same_original

    samples = sorted(_parse(settings.file).iterfind("SampleList/Sample"), key=fit, reverse=True)
    if not samples or not any(fit(samples[0])):
        return None
    if len(samples) > 1 and fit(samples[0]) == fit(samples[1]):
        raise WorkflowError(f"Several samples in {settings.file} could be this file. Keep one.")
    return samples[0]


class Gating:
    def __init__(self, settings: Workspace, source: Source, sample: Any) -> None:
        self.file = Path(settings.file).name
        # FlowKit builds the transforms of every sample that it is shown, so show it one.
        whole = _parse(settings.file)
        root = etree.Element(whole.tag, dict(whole.attrib), whole.nsmap)
        etree.SubElement(root, "Groups")
        etree.SubElement(root, "SampleList").append(copy.deepcopy(sample))
        try:
            samples = flowkit.parse_wsp(io.BytesIO(etree.tostring(root)))["samples"]
        except Exception as error:  # FlowKit raises whatever an unknown element leads to.
            raise WorkflowError(f"FlowKit cannot read its gates in {self.file}: {error}") from None
        ((self.name, parsed),) = samples.items()
        self.strategy = parsed["gating_strategy"]

        self.spillover = None
        if found := parsed["compensation"]:
            detectors = list(found["matrix"].detectors)
            self.spillover = Spillover(detectors, found["matrix_array"], self.file)

        self.flowjo_counts: dict[Population, int | None] = {}
        for node in sample.iter(*NODES):
            path = [above.get("name") for above in node.iterancestors(*NODES)][::-1]
            count = node.get("count", "")
            self.flowjo_counts[*path, node.get("name")] = int(count) if count.isdigit() else None
        self.columns = self._columns(source)
        self.population = self._find(settings.population) if settings.population else None
        if settings.labels == "leaves":
            parents = {path[:-1] for path in self.flowjo_counts}
            self.labels = [path for path in self.flowjo_counts if path not in parents]
        else:
            self.labels = [self._find(name) for name in settings.labels if self.flowjo_counts]

    def _columns(self, source: Source) -> dict[str, int]:
        """The channels that the gates read, under FlowJo's names for them."""
        names = list(self.spillover.detectors) if self.spillover and self.flowjo_counts else []
        for path in self.flowjo_counts:
            gate = self.strategy.get_gate(path[-1], ("root", *path[:-1]), self.name)
            names += [dimension.id for dimension in gate.dimensions or []]
        columns = {name.replace("/", "_"): n for n, name in enumerate(source.detectors)}
        columns |= {name: n for n, name in enumerate(source.detectors)}
        if absent := sorted(set(names) - set(columns)):
            raise WorkflowError(
                f"{self.file} uses channels that the file lacks: {', '.join(absent)}."
            )
        return {name: columns[name] for name in names}

    def _ending_in(self, name: str) -> list[Population]:
        wanted = "/" + name.strip("/").casefold()
        spelt = {path: "/" + "/".join(path).casefold() for path in self.flowjo_counts}
        whole = [path for path, text in spelt.items() if text == wanted]
        return whole or [path for path, text in spelt.items() if text.endswith(wanted)]

    def _find(self, name: str) -> Population:
        if len(hits := self._ending_in(name)) == 1:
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
        inside = {path: np.zeros(len(values), bool) for path in self.flowjo_counts}
        for start in range(0, len(values) if inside else 0, BLOCK):
            block = np.nan_to_num(values[start : start + BLOCK, list(self.columns.values())])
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
                population="/".join(path), events=int(inside[path].sum()), flowjo_events=count
            )
            for path, count in self.flowjo_counts.items()
        ]
        kept = inside[self.population] if self.population else None
        return Gated(kept, list(map(self._short_name, labels)), codes, counts)
