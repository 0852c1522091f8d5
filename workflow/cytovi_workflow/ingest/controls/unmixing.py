"""A raw file as its matrix shows it, so that all later steps see dyes and markers."""

import re
from dataclasses import replace

import numpy as np

from cytovi_workflow.core.errors import WorkflowError, some
from cytovi_workflow.formats.source import Source
from cytovi_workflow.ingest.controls.matrix import Matrix
from cytovi_workflow.ingest.plan import SamplePlan
from cytovi_workflow.ingest.request import MATRIX_KEYWORDS
from cytovi_workflow.ingest.roles import AFTER_DETECTOR, BY_DETECTOR, UNNAMED, recognise_all

BLOCK = 1 << 13
NAMELESS = (UNNAMED, AFTER_DETECTOR, BY_DETECTOR)
OF_A_CHANNEL = re.compile(r"\$?P\d+\D.*")


def columns_of(detectors: list[str], source: Source) -> list[int]:
    if absent := [name for name in detectors if name not in source.detectors]:
        raise WorkflowError(f"{source.path.name} has no detector {some(absent)}.")
    return [source.detectors.index(name) for name in detectors]


def ceilings_of(detectors: list[str], source: Source) -> list[float]:
    """Infinite where the file does not tell."""
    return [source.ceilings.get(n, (np.inf,))[0] for n in columns_of(detectors, source)]


def raw_preview(source: Source, detectors: list[str]) -> np.ndarray:
    values = source.preview[:, columns_of(detectors, source)]
    return values[np.isfinite(values).all(1)]


def _unmixed(source: Source, matrix: Matrix) -> Source:
    roles = recognise_all(tuple(source.detectors), tuple(source.stains))
    kept = [n for n, found in enumerate(roles) if found.role in ("scatter", "time")]
    columns, inverse = columns_of(matrix.detectors, source), matrix.inverse.astype(np.float32)

    def read(start: int, stop: int) -> np.ndarray:
        values = np.empty((stop - start, len(kept) + len(matrix.dyes)), np.float32)
        step = BLOCK if source.can_seek else max(stop - start, 1)
        for first in range(start, stop, step):
            raw = source.read(first, min(first + step, stop))
            block = values[first - start : first - start + step]
            block[:, : len(kept)] = raw[:, kept]
            with np.errstate(invalid="ignore", over="ignore"):
                block[:, len(kept) :] = raw.take(columns, 1) @ inverse
        return values

    keywords = {
        key: value
        for key, value in source.keywords.items()
        if key not in MATRIX_KEYWORDS and not OF_A_CHANNEL.fullmatch(key)
    }
    return replace(
        source,
        detectors=[source.detectors[n] for n in kept] + matrix.dyes,
        stains=[source.stains[n] for n in kept] + matrix.markers,
        read=read,
        keywords=keywords | {f"$P{len(kept) + 1}TYPE": "Unmixed_Fluorescence"},
        ceilings={kept.index(n): top for n, top in source.ceilings.items() if n in kept},
    )


def seen_through(matrix: Matrix | None, source: Source) -> Source:
    """Unmixed. A file that is compensated instead only gains the names that it lacks."""
    if matrix is None or (not matrix.findings and not matrix.unmixes):
        return source
    if matrix.unmixes:
        return _unmixed(source, matrix)
    named = dict(zip(matrix.dyes, matrix.markers, strict=True))
    roles = recognise_all(tuple(source.detectors), tuple(source.stains))
    stains = [
        (found.reason in NAMELESS and named.get(detector)) or stain
        for detector, stain, found in zip(source.detectors, source.stains, roles, strict=True)
    ]
    return replace(source, stains=stains)


def keep_stained(plan: SamplePlan) -> None:
    """A channel that has a control holds an antibody, even if nothing names it."""
    stained = {finding.dye for finding in plan.matrix.findings} if plan.matrix else set()
    for channel in plan.channels:
        if channel.reason == UNNAMED and channel.detector in stained:
            channel.role, channel.reason = "marker", AFTER_DETECTOR
