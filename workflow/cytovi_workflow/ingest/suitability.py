"""Whether a file's values suit the transform chosen for them."""

import re

import numpy as np

from cytovi_workflow.ingest.plan import LARGEST_TRANSFORMED, Plan

FEWEST_EVENTS = 20
TOP_CHANNEL = 4_500
"""FlowJo exports transformed values as channel numbers, up to 1,024 or 4,096."""
RAW_SPECTRAL_DETECTOR = re.compile(r"(UV|V|B|YG|R) ?\d+\b.*-A")


def values_look(plan: Plan) -> str:
    """`transformed`, `channels` (transformed, then stretched), `raw`, or blank if unclear."""
    values = plan.preview()
    if len(values) < FEWEST_EVENTS or not values.size:
        return ""
    middle, top = np.quantile(values, [0.5, 0.999], axis=0)
    if plan.source.is_log_amplified:
        return "raw"
    if top.max() < LARGEST_TRANSFORMED:
        return "transformed" if (values % 1).any() else ""
    # Raw markers have long tails, so that a median lies far below the top.
    fullness = np.median(middle / np.maximum(top, 1))
    if (
        fullness > 0.3
        and np.median(top) > 200
        and top.max() < TOP_CHANNEL
        and plan.technology == "flow"
    ):
        return "channels" if len(top) > 2 and not plan.compensator else ""
    return "raw" if fullness < 0.1 and top.max() > 200 else ""


def transform_problem(plan: Plan, look: str) -> str | None:
    methods = [channel.transform["method"] for channel in plan.antibodies]
    is_transformed = 2 * methods.count("none") < len(methods)
    way_out = "If that is wrong, set `transform: {check: false}`."
    if is_transformed and look in ("transformed", "channels"):
        evidence = (
            f"all lie below {LARGEST_TRANSFORMED}"
            if look == "transformed"
            else "fill a scale of channel numbers, with no long tail"
        )
        return (
            f"The values look already transformed: they {evidence}. "
            f"Set `transform: {{method: none}}`. {way_out}"
        )
    if not is_transformed and look == "raw":
        return f"The transform is `none`, but the values look raw. Use `arcsinh`. {way_out}"
    cofactors = [channel.transform.get("cofactor", 0) for channel in plan.antibodies]
    if look == "raw" and plan.technology in ("cytof", "citeseq") and np.median(cofactors) >= 150:
        return (
            f"A cofactor of {np.median(cofactors):g} is for fluorescence, and these are counts, "
            f"which need a transform with about 5. Use transform.by_technology. {way_out}"
        )
    return None


def needs_unmixing(plan: Plan) -> bool:
    raw = [channel for channel in plan.markers if RAW_SPECTRAL_DETECTOR.fullmatch(channel.name)]
    return plan.technology == "spectral" and len(raw) >= 14
