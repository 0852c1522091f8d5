"""Whether files hold the instrument's values, or ones that were transformed before saving."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from cytovi_workflow.core.errors import some
from cytovi_workflow.ingest.plan import PlannedFile, SamplePlan
from cytovi_workflow.ingest.planning.cofactors import between_variance

FEWEST_EVENTS, EVENTS_FOR_A_TAIL = 20, 1000
LARGEST_TRANSFORMED = 16
"""arcsinh, log and CLR values stay below this; raw intensities and counts do not."""
TOP_CHANNEL = 4_500
"""FlowJo exports transformed values as channel numbers, up to 1,024 or 4,096."""
FURTHEST_SCALES = 100
"""Between the dimmest cells of two files. Voltages and staining differ far less."""
Look = Literal["transformed", "channels", "raw", ""]
EVIDENCE = {
    "transformed": f"all lie below {LARGEST_TRANSFORMED}",
    "channels": "fill a scale of channel numbers, with no long tail",
}


@dataclass
class Spread:
    """How one file's values lie. The arrays have an entry per channel."""

    look: Look
    top: np.ndarray
    is_small: np.ndarray
    """Whether it has only fractional values of a transformed size."""
    is_full: np.ndarray
    """Whether many events lie near its top, which few do on a linear scale."""
    is_narrow: np.ndarray
    """Whether it has two peaks, the upper one tighter than counting noise allows."""
    has_noise: bool
    """Whether some antibody spreads well below 0, as raw digital fluorescence does."""
    noise: float
    """The width of the typical antibody's dimmest events; NaN if there are too few."""

    @classmethod
    def of(cls, file: PlannedFile) -> Self:
        columns = [channel.column for channel in file.antibodies]
        values = file.source.preview
        if not np.isfinite(values).all():
            values = np.nan_to_num(values[np.isfinite(values[:, columns]).all(1)])
        if len(values) < FEWEST_EVENTS or not columns:
            nothing = np.zeros(len(file.channels), bool)
            return cls("", nothing * 0.0, nothing, nothing, nothing, False, np.nan)
        ranks = (np.array([*np.arange(1, 100), 99.9]) / 100 * (len(values) - 1)).astype(int)
        points = np.sort(values.T.copy())[:, ranks].astype(float)
        top = points[:, -1]
        is_small = np.maximum(top, -points[:, 0]) < LARGEST_TRANSFORMED
        is_small[is_small] = (values[:, is_small] % 1).any(0)
        is_small &= (top > points[:, 0]) & (not file.source.is_log_amplified)
        own = points[columns]
        look = "raw" if file.source.is_log_amplified else _look(own, is_small[columns], file)
        noise = float(np.median(own[:, 39] - own[:, 4]))
        high = points[:, 89]
        is_narrow = (high > 1.5) & ((top - high) ** 2 < high) & (len(values) >= EVENTS_FOR_A_TAIL)
        is_narrow &= _has_two_peaks(points, 0.85)
        return cls(look, top, is_small, high > top / 2, is_narrow, own[:, 0].min() < -20, noise)


def _has_two_peaks(points: np.ndarray, share: float) -> np.ndarray:
    """Whether one cut explains this share of the variance. Of a flat spread it explains 0.75."""
    percentiles = points[:, :-1]
    return between_variance(percentiles).max(1) > share * percentiles.var(1)


def _look(points: np.ndarray, is_small: np.ndarray, file: PlannedFile) -> Look:
    """From each antibody's percentiles."""
    low, middle, top = points[:, [4, 49, -1]].T
    if top.max() < LARGEST_TRANSFORMED:
        return "transformed" if is_small.any() else ""
    # Raw markers have negative cells near 0 and a long tail; on a display scale they have neither.
    floor, fullness = np.median([low, middle] / np.maximum(top, 1), axis=1)
    is_display = (
        np.median(top) > 200 and top.max() < TOP_CHANNEL and floor > 0.075 and fullness > 0.3
    )
    if is_display and file.plan.is_fluorescence and _has_two_peaks(points, 0.8).any():
        return "channels"
    return "raw" if (fullness < 0.1 and top.max() > 200) or top.max() > TOP_CHANNEL else ""


def _transformed_alone(plan: SamplePlan, spreads: list[Spread]) -> np.ndarray:
    """The channels that are transformed in files whose others are raw."""
    is_small = np.all([spread.is_small for spread in spreads], axis=0)
    if plan.is_fluorescence and any(spread.has_noise for spread in spreads):
        return is_small
    # Raw counts may be this small, but not in most markers, and not with a peak at the top.
    columns = [channel.column for channel in plan.antibodies]
    is_full = is_small & np.any([spread.is_full for spread in spreads], axis=0)
    is_most = 2 * is_small[columns].sum() >= len(columns) and is_full[columns].sum() >= 2
    is_narrow = np.any([spread.is_narrow for spread in spreads], axis=0)
    return is_small & (is_most | is_narrow)


def mark_transformed(
    plans: Mapping[str, SamplePlan], spreads: Mapping[str, Spread], check: bool
) -> dict[str, str]:
    """Set `is_raw` in files with the same channels. Returns the problem of each that has one."""
    looks = {name: spread.look for name, spread in spreads.items()}
    # One bright or bead-filled file among raw ones can look like channel numbers.
    shown = list(looks.values()).count("channels")
    if 2 * shown <= len(looks):
        looks = {name: "" if look == "channels" else look for name, look in looks.items()}
    elif "raw" not in looks.values():
        looks = {name: look or "channels" for name, look in looks.items()}
    judged = [name for name, look in looks.items() if look not in EVIDENCE]
    judged = [name for name in judged if not np.isnan(spreads[name].noise)]
    alone = judged and _transformed_alone(plans[judged[0]], [spreads[name] for name in judged])

    problems = {}
    for name, plan in plans.items():
        look = looks[name]
        seems = np.zeros(len(plan.channels), bool)
        if look in EVIDENCE:
            seems = spreads[name].top < (TOP_CHANNEL if look == "channels" else LARGEST_TRANSFORMED)
        elif judged:
            seems = np.asarray(alone)
        for channel in plan.channels:
            is_left = channel.transform["method"] == "none"
            is_declared = is_left and look != "raw" and channel.role == "marker"
            channel.is_raw = not (is_declared or (seems[channel.column] and (check or is_left)))
        if problem := _problem(plan, look):
            problems[name] = problem
        elif check and look == "raw":
            plan.notes += _cautions(plan)
    return problems


def _problem(plan: SamplePlan, look: str) -> str | None:
    twice = [c for c in plan.antibodies if not c.is_raw and c.transform["method"] != "none"]
    if not twice:
        return None
    if look in EVIDENCE:
        return (
            f"The values look already transformed: they {EVIDENCE[look]}. Set `transform: "
            "{method: none}`. If they are raw, set `transform: {check: false}`."
        )
    return (
        f"The values of {some((channel.name for channel in twice), 40)} look already transformed, "
        f"and the other markers raw: they {EVIDENCE['transformed']}. In the marker sheet, give "
        "them the `transform` none. If they are raw, set `transform: {check: false}`."
    )


def _cautions(plan: SamplePlan) -> list[str]:
    """Choices that are doubtful, but that only the config can have made."""
    raw = [channel.transform for channel in plan.antibodies if channel.is_raw]
    if 2 * sum(transform["method"] == "none" for transform in raw) >= max(len(raw), 1):
        return ["The transform is `none`, but the values look raw."]
    cofactor = np.median([transform.get("cofactor", 0) for transform in raw] or [0])
    if not plan.is_fluorescence and cofactor >= 150:
        return [f"A cofactor of {cofactor:g} suits fluorescence, but these are counts: 5 is usual."]
    return []


def mixture_problems(plans: Mapping[str, SamplePlan]) -> Iterator[str]:
    """Raw values that `none` would leave beside the transformed ones of other files."""
    left: dict[tuple[str, bool], list[str]] = defaultdict(list)
    for name, plan in plans.items():
        if all(channel.transform["method"] == "none" for channel in plan.antibodies):
            left[plan.technology, any(channel.is_raw for channel in plan.antibodies)].append(name)
    for (technology, is_raw), names in left.items():
        if is_raw and (done := left.get((technology, False))):
            yield (
                f"The values of {some(names)} look raw, but those of {some(done, 2)} transformed. "
                "Export them alike. Or remove `transform: {method: none}`, make the transformed "
                "files a batch, and add a row to the marker sheet with that `batch`, the `channel` "
                "* and the `transform` none."
            )


def off_scale(spreads: Mapping[str, Spread]) -> list[str]:
    """The raw files that lie too far from the typical one to share its cofactors."""
    noise = {name: s.noise for name, s in spreads.items() if s.look == "raw" and s.noise > 0}
    typical = sorted(noise.values())[len(noise) // 2] if noise else 1
    return [
        name for name, own in noise.items() if max(own / typical, typical / own) > FURTHEST_SCALES
    ]
