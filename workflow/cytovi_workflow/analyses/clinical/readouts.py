"""A population's share and marker ratio in one sample, by the model and by a manual gate."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import betaincinv

from cytovi_workflow.config.analyses import Clinical
from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.core.markers import marker_key
from cytovi_workflow.formats.store import Stored, read_events, read_header
from cytovi_workflow.ingest.transforms import invert

MODEL, GATE = "model", "gate"
DETECTED, UNDETECTABLE, NOT_MEASURED = "detected", "undetectable", "not measured"
CHUNK = 200_000


@dataclass
class Measured:
    """What the read-outs need of a sample's measurements; None where it lacks a marker."""

    in_gate: np.ndarray | None
    intensities: np.ndarray | None
    """The two markers of the ratio: compensated, on the linear scale."""


def check_markers(events: Iterable[Stored], settings: Clinical) -> None:
    known = {marker_key(name): name for path in events for name in read_header(path).markers}
    for name in [*(settings.ratio or []), *settings.gate]:
        if marker_key(name) not in known:
            raise WorkflowError(
                f"The clinical settings name '{name}', which no sample measured. "
                f"There are: {', '.join(known.values())}."
            )


def read_measured(path: Stored, settings: Clinical) -> Measured:
    header = read_header(path)
    position = {marker_key(name): index for index, name in enumerate(header.markers)}

    def columns(names: Iterable[str]) -> list[int]:
        found = [position.get(marker_key(name), -1) for name in names]
        return [] if -1 in found else found

    gated, paired = columns(settings.gate), columns(settings.ratio or [])
    starts = range(0, max(header.n_events, 1), CHUNK)
    chunks = (read_events(path, slice(start, start + CHUNK)).values for start in starts)
    values = np.concatenate([chunk[:, gated + paired] for chunk in chunks])
    in_gate = np.ones(len(values), bool)
    for column, bounds in zip(values.T, settings.gate.values() if gated else [], strict=False):
        if bounds.above is not None:
            in_gate &= column > bounds.above
        if bounds.below is not None:
            in_gate &= column < bounds.below
    linear = [
        invert(values[:, len(gated) + i], header.transforms[column])
        for i, column in enumerate(paired)
    ]
    return Measured(in_gate if gated else None, np.column_stack(linear) if paired else None)


def exact_interval(count: int, total: int) -> tuple[float, float]:
    """The Clopper-Pearson 95% interval of a share."""
    low = betaincinv(count, total - count + 1, 0.025) if count else 0.0
    high = betaincinv(count + 1, total - count, 0.975) if count < total else 1.0
    return low, high


def log2_ratio(intensities: np.ndarray) -> float:
    """Of the two means. Compensation leaves negative values, which hold no signal."""
    first, second = intensities.clip(0).mean(axis=0, dtype=float)
    return float(np.log2(first / second)) if first > 0 and second > 0 else np.nan


def read_out(
    members: np.ndarray | None,
    whole: np.ndarray,
    intensities: np.ndarray | None,
    confidence: np.ndarray | None,
    min_events: int,
) -> dict[str, Any]:
    """`members` and `whole` mark the population and what it is a share of."""
    if members is None:
        return {"status": NOT_MEASURED}
    count, total = int(members.sum()), int((whole | members).sum())
    detected = count >= min_events
    low, high = exact_interval(count, total)
    ratio = log2_ratio(intensities[members]) if detected and intensities is not None else np.nan
    return {
        "status": DETECTED if detected else UNDETECTABLE,
        "events": count,
        "total": total,
        "share": count / total if detected else np.nan,
        "share_low": low if detected else np.nan,
        "share_high": high,
        "detection_limit": min_events / max(total, min_events),
        "log2_ratio": ratio,
        "confidence": confidence[members].mean() if count and confidence is not None else np.nan,
    }


def sample_readouts(
    groups: pd.Series,
    confidence: np.ndarray | None,
    measured: Measured,
    populations: dict[str, list[str]],
    parent: list[str],
    settings: Clinical,
) -> list[dict[str, Any]]:
    """One row per population, each a list of levels of `groups`, and one for the manual gate."""
    whole = groups.isin(parent).to_numpy() if parent else np.ones(len(groups), bool)
    rows = []
    for name, levels in populations.items():
        members = groups.isin(levels).to_numpy()
        found = read_out(members, whole, measured.intensities, confidence, settings.min_events)
        rows.append({"method": MODEL, "population": name} | found)
    if settings.gate:
        gated = read_out(measured.in_gate, whole, measured.intensities, None, settings.min_events)
        rows.append({"method": GATE, "population": "manual gate"} | gated)
    return rows
