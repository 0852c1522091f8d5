"""Whether a file's values suit the transform chosen for them."""

import re

import numpy as np

from cytovi_workflow.ingest.cofactors import between_variance
from cytovi_workflow.ingest.plan import LARGEST_TRANSFORMED, Plan

FEWEST_EVENTS = 20
TOP_CHANNEL = 4_500
"""FlowJo exports transformed values as channel numbers, up to 1,024 or 4,096."""
RAW_SPECTRAL_DETECTOR = re.compile(r"(UV|V|B|YG|R) ?\d+\b.*-A")


def _has_two_peaks(values: np.ndarray) -> bool:
    """Whether one cut explains more of some marker's variance than it could of a single peak's."""
    points = np.quantile(values, np.linspace(0.01, 0.99, 99), axis=0)
    return bool((between_variance(points.T).max(1) > 0.8 * points.var(0)).any())


def values_look(plan: Plan) -> str:
    """`transformed`, `channels` (transformed, then stretched), `raw`, or blank if unclear."""
    values = plan.preview()
    if len(values) < FEWEST_EVENTS or not values.size:
        return ""
    if plan.source.is_log_amplified:
        return "raw"
    low, middle, top = np.quantile(values, [0.05, 0.5, 0.999], axis=0)
    if top.max() < LARGEST_TRANSFORMED:
        return "transformed" if (values % 1).any() else ""
    # Raw markers have negative cells near 0 and a long tail; on a display scale they have neither.
    floor, fullness = np.median([low, middle] / np.maximum(top, 1), axis=1)
    is_display = (
        np.median(top) > 200 and top.max() < TOP_CHANNEL and floor > 0.075 and fullness > 0.3
    )
    if is_display and plan.technology == "flow" and not plan.compensator and _has_two_peaks(values):
        return "channels"
    return "raw" if fullness < 0.1 and top.max() > 200 else ""


def _is_transformed(plan: Plan) -> bool:
    methods = [channel.transform["method"] for channel in plan.antibodies]
    return 2 * methods.count("none") < len(methods)


def transform_problem(plan: Plan, look: str) -> str | None:
    evidence = {
        "transformed": f"all lie below {LARGEST_TRANSFORMED}",
        "channels": "fill a scale of channel numbers, with no long tail",
    }
    if look not in evidence or not _is_transformed(plan):
        return None
    return (
        f"The values look already transformed: they {evidence[look]}. Set `transform: "
        "{method: none}`. If they are raw, set `transform: {check: false}`."
    )


def transform_cautions(plan: Plan, look: str) -> list[str]:
    """Choices that are doubtful, but that only the config can have made."""
    if look != "raw":
        return []
    if not _is_transformed(plan):
        return ["The transform is `none`, but the values look raw."]
    cofactor = np.median([channel.transform.get("cofactor", 0) for channel in plan.antibodies])
    if plan.technology in ("cytof", "citeseq") and cofactor >= 150:
        return [f"A cofactor of {cofactor:g} suits fluorescence, but these are counts: 5 is usual."]
    return []


def needs_unmixing(plan: Plan) -> bool:
    raw = [channel for channel in plan.markers if RAW_SPECTRAL_DETECTOR.fullmatch(channel.name)]
    return plan.technology == "spectral" and len(raw) >= 14
