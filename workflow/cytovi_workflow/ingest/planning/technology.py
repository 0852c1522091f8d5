"""Which kind of instrument measured a file."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from cytovi_workflow.config.ingest import Technology
from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.ingest.channels import Channel
from cytovi_workflow.ingest.plan import PlannedFile, SamplePlan
from cytovi_workflow.ingest.planning.scale import LARGEST_TRANSFORMED
from cytovi_workflow.ingest.request import MATRIX_KEYWORDS

MASS_CYTOMETER = re.compile("cytof|dvs|helios|fluidigm", re.IGNORECASE)
SPECTRAL_CYTOMETER = re.compile(
    "aurora|northern ?lights|spectroflo|id7000|sp6800|sa3800|fp7000|facsdiscover|xenith|opteon|"
    "mosaic",
    re.IGNORECASE,
)
# Cytek's V7-A, BD's B3 (535)-A and Sony's 405CH12-A, but not a filter such as B515-A.
SPECTRAL_DETECTOR = re.compile(
    r"(?:(?:UV?|V|B|YG?|I?R) ?|\[?\d{3}(?:nm)?\]?[ _-]?CH ?|CH ?)\d\d?(?![\d/]).*", re.IGNORECASE
)
# The Opteon's and the Symphony A5 SE's B515-A, and the Xenith's FL07-A.
FILTER_DETECTOR = re.compile(r"(?:(?:UV|V|B|YG?|I?R) ?[3-8]\d\d|FL\d\d)(?:-[AHW])?", re.IGNORECASE)
FEWEST_SPECTRAL_DETECTORS, MOST_CONVENTIONAL_DETECTORS = 14, 30


class Guess(NamedTuple):
    technology: Technology
    is_sure: bool


def guess(file: PlannedFile) -> Guess:
    source = file.source
    instrument = f"{source.keywords.get('$CYT', '')} {source.keywords.get('CREATOR', '')}"
    if source.is_sequenced:
        return Guess("citeseq", True)
    if SPECTRAL_CYTOMETER.search(instrument) or any(
        re.fullmatch(r"\$P\d+TYPE", key) and "unmixed" in value.lower()
        for key, value in source.keywords.items()
    ):
        return Guess("spectral", True)
    # Before $CYT, which some converters set to CyTOF whatever the data.
    if any(channel.is_scatter for channel in file.channels):
        is_named = "$CYT" in source.keywords and not MASS_CYTOMETER.search(instrument)
        return Guess("flow", is_named)
    if sum(channel.mass is not None for channel in file.channels) > len(file.channels) / 3:
        return Guess("cytof", True)
    values = source.preview[:, [channel.column for channel in file.antibodies]]
    values = values[np.isfinite(values).all(1)]
    is_raw = values.max(initial=0) > LARGEST_TRANSFORMED
    # Ion counts pile up at 0 and are at most dithered below it; fluorescence spreads around 0.
    spreads = is_raw and np.mean(values < -10) > 0.005
    if (MASS_CYTOMETER.search(instrument) or file.with_role("length")) and not spreads:
        return Guess("cytof", True)
    is_counts = values.size > 0 and values.min() >= -1.5 and np.mean(values <= 0) > 0.02
    has_matrix = not source.keywords.keys().isdisjoint(MATRIX_KEYWORDS)
    # Under arcsinh, the dither reaches -0.2.
    is_counts &= is_raw or (values.min(initial=0) > -0.25 and np.mean(values <= 0) > 0.1)
    return Guess("cytof" if is_counts and not has_matrix else "flow", False)


def settle(guesses: Mapping[str, Guess]) -> dict[str, Technology]:
    """For files with the same channels. One that lost its instrument's name follows the others."""
    sure = {found.technology for found in guesses.values() if found.is_sure}
    unsure = {found.technology: name for name, found in guesses.items() if not found.is_sure}
    if len(sure) == 1:
        return dict.fromkeys(guesses, sure.pop())
    if len(unsure) > 1:
        readings = " and ".join(f"'{name}' as {kind}" for kind, name in unsure.items())
        raise WorkflowError(
            f"Files with the same channels read {readings}. Add `transform: {{technology: "
            f"{min(unsure)}}}`, or a `technology` column to the sample sheet."
        )
    return {name: found.technology for name, found in guesses.items()}


def raw_spectra(plan: SamplePlan, or_filters: bool = False) -> list[Channel]:
    """A spectral cytometer's detectors, if the file has them: their areas, or else heights.

    Detectors that are named after filters may as well be a large conventional instrument's.
    """
    is_spectral = plan.technology == "spectral"
    most = FEWEST_SPECTRAL_DETECTORS - 1 if is_spectral else MOST_CONVENTIONAL_DETECTORS
    for pattern in [SPECTRAL_DETECTOR] + [FILTER_DETECTOR] * (is_spectral or or_filters):
        named = [channel for channel in plan.channels if pattern.fullmatch(channel.detector)]
        for feature in ("A", "H", ""):
            if len(found := [c for c in named if c.pulse[1] == feature]) > most:
                return found
        # Unmixed channels can look like filters: V450, R718.
        most = MOST_CONVENTIONAL_DETECTORS
    return []


def refuse_raw_spectra(file: PlannedFile) -> None:
    raw = {channel.pulse[0] for channel in raw_spectra(file.plan)}
    on_raw = sum(channel.pulse[0] in raw for channel in file.antibodies)
    if file.plan.is_fluorescence and 2 * on_raw > len(file.antibodies):
        raise WorkflowError(
            "These are raw spectral detectors. To have them unmixed, name a sheet of single stains "
            "as `controls`, which `init --controls` drafts, or their spectra as "
            "`compensation.matrix`. Or export unmixed files."
        )
