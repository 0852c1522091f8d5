"""Plant faults in the cells of a real file, and see which events cleaning keeps."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from cytovi_workflow.formats.source import Source, open_source
from cytovi_workflow.ingest.channels import Channel
from cytovi_workflow.ingest.compensate import align, from_keywords
from cytovi_workflow.ingest.planning.cohort import plan_alone, plan_cohort
from cytovi_workflow.ingest.record import Record
from cytovi_workflow.ingest.request import Request
from cytovi_workflow.ingest.sample import ingest_sample

TOP = 262_143


@dataclass
class Tube:
    """A file's compensated events. Planted ones are added at the end."""

    source: Source
    channels: list[Channel]
    values: np.ndarray
    labels: np.ndarray

    @classmethod
    def read(cls, path: Path) -> Self:
        source, plan = open_source(path), plan_alone(Request(file=str(path)))
        values = source.read(0, source.n_events)
        if plan.compensates:
            align(from_keywords(source)[0], source).apply(values)
        table = path.parents[1] / "labels" / f"{path.stem}.csv"
        labels = pd.read_csv(table)["label"].to_numpy() if table.exists() else [""] * len(values)
        keywords = {key: text for key, text in source.keywords.items() if "SPILL" not in key}
        return cls(replace(source, keywords=keywords), plan.channels, values, np.asarray(labels))

    def columns(self, *roles: str) -> list[int]:
        return [channel.column for channel in self.channels if channel.role in roles]

    def column(self, name: str) -> int:
        return next(c.column for c in self.channels if name in (c.name, c.detector))

    def only(self, rows: np.ndarray) -> Self:
        return replace(self, values=self.values[rows], labels=self.labels[rows])

    def with_events(self, events: np.ndarray, label: str) -> Self:
        labels = np.concatenate([self.labels, np.full(len(events), label)])
        return replace(self, values=np.concatenate([self.values, events]), labels=labels)

    def with_column(self, name: str, values: np.ndarray) -> Self:
        changed = self.values.copy()
        changed[:, self.column(name)] = values
        return replace(self, values=changed)

    def described(self, name: str, stain: str, detector: str = "") -> Self:
        stains, detectors = list(self.source.stains), list(self.source.detectors)
        stains[self.column(name)] = stain
        detectors[self.column(name)] = detector or detectors[self.column(name)]
        return replace(self, source=replace(self.source, stains=stains, detectors=detectors))

    def as_source(self) -> Source:
        values = self.values.astype(np.float32)
        return replace(self.source, n_events=len(values), read=lambda a, b: values[a:b].copy())


def clean_cohort(tubes: dict[str, Tube], **cleaning: Any) -> dict[str, tuple[np.ndarray, Record]]:
    """Of each tube, whether each event was removed, and the record."""
    requests = {name: Request(file=name, cleaning=cleaning) for name in tubes}

    def open_file(request: Request) -> Source:
        return tubes[request.file].as_source()

    plan, found = plan_cohort(requests, open_file), {}
    for name, request in requests.items():
        events, record = ingest_sample(request, plan.samples[name], open_file=open_file)
        found[name] = ~np.isin(np.arange(record.events_in_file), events.event), record
    return found


def removed(tube: Tube, **cleaning: Any) -> np.ndarray:
    return clean_cohort({"tube": tube}, **cleaning)["tube"][0]


def worst_gate(tube: Tube, gone: np.ndarray) -> tuple[str, float]:
    """The gate of at least 100 cells that lost the largest share."""
    gates = pd.Series(gone).groupby(tube.labels).agg(["mean", "size"])
    gates = gates.drop(["", "unlabelled", "doublet", "debris"], errors="ignore")
    losses = gates.query("size >= 100")["mean"]
    return (str(losses.idxmax()), float(losses.max())) if len(losses) else ("", 0)


def with_doublets(tube: Tube, rng: np.random.Generator, longer: float, among: np.ndarray) -> Tube:
    """One doublet to twelve events. Ion counts add; the Gaussian parameters are one cell's."""
    one, other = tube.values[rng.choice(among, (2, len(tube.values) // 12))]
    ions = [channel.column for channel in tube.channels if channel.mass]
    length = tube.columns("length")
    doublets = one.copy()
    doublets[:, ions] += other[:, ions]
    doublets[:, length] = longer * np.maximum(one, other)[:, length]
    return tube.with_events(doublets, "doublet")


def with_more_dna(tube: Tube, cells: np.ndarray, times: float) -> Tube:
    values = tube.values.copy()
    values[np.ix_(cells, tube.columns("dna"))] *= times
    return replace(tube, values=values)


def with_debris(tube: Tube, rng: np.random.Generator, share: float) -> Tube:
    """Fragments of the file's cells, with 5 to 40% of their scatter and less of their stains."""
    fragments = tube.values[
        rng.choice(len(tube.values), int(len(tube.values) * share / (1 - share)))
    ]
    part = rng.uniform(0.05, 0.4, (len(fragments), 1))
    pulses = [c.column for c in tube.channels if c.role == "scatter" and c.pulse[1] != "W"]
    fragments[:, pulses] *= part
    fragments[:, tube.columns("marker", "viability")] *= part * rng.random(part.shape)
    return tube.with_events(fragments, "debris")


def with_dye(tube: Tube, rng: np.random.Generator, cells: np.ndarray, level: float) -> Tube:
    values = tube.values.copy()
    values[cells, tube.columns("viability")[0]] += level * rng.lognormal(0, 0.3, cells.sum())
    return replace(tube, values=values)


def off_scale(tube: Tube, marker: str, cells: np.ndarray, times: float = 1.5) -> Tube:
    """Raise a detector's gain until the median of `cells` is `times` the top of its range."""
    signal = tube.values[:, tube.column(marker)]
    return tube.with_column(
        marker, np.minimum(signal * times * TOP / np.median(signal[cells]), TOP)
    )
