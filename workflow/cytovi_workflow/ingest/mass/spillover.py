"""Spillover between masses, from single stains that were run one by one or as a pool.

As in Chevrier et al. 2018, an event belongs to the stain of its brightest channel.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from cytovi_workflow.core.errors import WorkflowError, some
from cytovi_workflow.formats.source import open_source
from cytovi_workflow.ingest.channels import Channel, select
from cytovi_workflow.ingest.controls.matrix import Matrix
from cytovi_workflow.ingest.detectors import mass
from cytovi_workflow.ingest.plan import SamplePlan
from cytovi_workflow.ingest.request import Request
from cytovi_workflow.ingest.roles import BACKGROUND_MASSES
from cytovi_workflow.sheets.controls import Control

MOST_EVENTS, FEWEST_EVENTS = 200_000, 30
LEAST_COUNTS = 50
MOST_SPILL = 0.2
"""An event with more than this in a second channel is two beads."""
FURTHEST_ISOTOPE, OXIDE = 10, 16
LANTHANIDES = set(range(139, 177))
LEAST_SPILL = 0.0005
MASSES = re.compile(r"(?<!\d)(89|[12]\d\d)(?:\s*[-\u2013]\s*([12]\d\d))?(?!\d)")
Known = dict[str, tuple[Matrix | None, list[str]]]
Stains = dict[int, np.ndarray]
"""By mass, the events that carry that metal alone."""


def _single_stains(control: Control, masses: Sequence[int]) -> Stains | None:
    """With a column for each of `masses`. None for a control of another technology."""
    source = open_source(Path(control.file))
    columns = {mass(detector): n for n, detector in enumerate(source.detectors)}
    if not any(columns) and control.kind != "single_stain_pool":
        return None
    if not set(masses) & set(columns):
        raise WorkflowError(
            f"The control {control.name} shares no mass channel, such as Nd142Di, with the sample."
        )
    has = [own in columns for own in masses]
    events = np.zeros((min(source.n_events, MOST_EVENTS), len(masses)))
    values = source.read(0, len(events))
    events[:, has] = values[:, [columns[own] for own in masses if own in columns]]
    # The spill of a stain that the sample lacks would pass for a dim stain of its neighbour.
    lacking = values[:, [n for own, n in columns.items() if own in LANTHANIDES - set(masses)]]
    is_ours = lacking.max(1, initial=0) <= events.max(1)
    events = events[is_ours & np.isfinite(events).all(1)].clip(0)
    second, first = np.sort(np.pad(events, ((0, 0), (1, 0))))[:, -2:].T
    is_single = (first > LEAST_COUNTS) & (second < MOST_SPILL * first)
    if 2 * is_single.sum() < np.sum(first > LEAST_COUNTS):
        raise WorkflowError(
            f"The control {control.name} is no single stain: most events carry several metals."
        )
    events = events[is_single]
    brightest = events.argmax(1)
    stains = {own: events[brightest == n] for n, own in enumerate(masses)}
    return {own: stained for own, stained in stains.items() if len(stained) >= FEWEST_EVENTS}


def _listed(control: Control) -> set[int]:
    """The masses in a cell such as `Nd142Di` or `139,141-156`."""
    ranges = MASSES.findall(control.channel or control.fluorochrome)
    return {own for low, high in ranges for own in range(int(low), int(high or low) + 1)}


def _as_labelled(control: Control, stains: Stains, channels: dict[int, Channel]) -> Stains:
    if not stains:
        raise WorkflowError(
            f"The control {control.name} is empty: none of the sample's metals has "
            f"{FEWEST_EVENTS} events above {LEAST_COUNTS} counts."
        )
    if control.kind == "single_stain_pool":
        return stains
    # Beads may carry any antibody with the right metal, so a listed metal outweighs the name.
    meant = _listed(control) or {
        c.mass or 0 for c in select(list(channels.values()), control.marker)
    }
    if (found := max(stains, key=lambda own: len(stains[own]))) not in meant:
        raise WorkflowError(
            f"The control {control.name} is listed as "
            f"'{control.channel or control.fluorochrome or control.marker}', but is bright in "
            f"{channels[found].detector} ({channels[found].name}). Is it mislabelled?"
        )
    return {found: stains[found]}


def spill_matrix(stains: Stains, masses: Sequence[int]) -> np.ndarray:
    """Row i holds the share of metal i's counts that each mass gets. Without a stain, none."""
    means, errors = np.zeros((2, len(stains), len(masses)))
    for n, (own, events) in enumerate(stains.items()):
        signal = events[:, [masses.index(own)]]
        # Medians would miss a spill of under a count an event. Capping tames fragments of others.
        capped = np.minimum(events, np.quantile(events / signal, 0.98, axis=0) * signal)
        means[n] = capped.mean(0)
        errors[n] = np.std(capped - signal * means[n] / signal.mean(), 0) / np.sqrt(len(events))
    distance = np.subtract(masses, np.array(list(stains))[:, None])
    can_spill = (np.abs(distance) <= FURTHEST_ISOTOPE) | (distance == OXIDE)
    background = np.ma.median(np.ma.masked_array(means, can_spill), axis=0).filled(0)
    excess = means - background
    shares = excess / excess[distance == 0][:, None]
    is_real = can_spill & (excess > 3 * errors) & (shares > LEAST_SPILL)
    matrix = np.eye(len(masses))
    matrix[[masses.index(own) for own in stains]] = np.where(is_real, shares, 0).round(5)
    return matrix


def _estimate(request: Request, channels: dict[int, Channel]) -> tuple[Matrix | None, list[str]]:
    masses, parts, notes = sorted(channels), defaultdict(list), []
    used = [control for control in request.controls if control.kind != "unstained"]
    for control in used:
        if (stains := _single_stains(control, masses)) is not None:
            for own, events in _as_labelled(control, stains, channels).items():
                parts[own].append(events)
    if not parts:
        return None, []
    if lacking := [
        c.name for own, c in channels.items() if c.role == "marker" and own not in parts
    ]:
        notes.append(f"No control shows {some(lacking, 40)}, whose spill was so not removed.")
    matrix = spill_matrix({own: np.concatenate(events) for own, events in parts.items()}, masses)
    kept = [n for n, own in enumerate(masses) if own in parts or channels[own].role == "marker"]
    shown = [channels[masses[n]] for n in kept]
    scopes = [max(control.batch for control in used), request.panel or ""]
    return Matrix(
        name="_".join(filter(None, scopes)) or "all",
        dyes=[channel.detector for channel in shown],
        markers=[channel.name for channel in shown],
        detectors=[channel.detector for channel in shown],
        spectra=matrix[np.ix_(kept, kept)].tolist(),
    ), notes


def use_controls(plan: SamplePlan, request: Request, known: Known) -> None:
    """Give the plan its controls' matrix. `known` keeps those of the cohort's other samples."""
    settings = request.compensation
    if not request.controls:
        return
    if request.spillover or settings.matrix or settings.source != "auto":
        plan.notes.append("The controls were not used, since `compensation` or `spillover` is set.")
        return
    # An antibody that is left out of the analysis still spills.
    channels = {
        channel.mass: channel
        for channel in plan.channels
        if channel.mass
        and channel.role in ("marker", "ignore", "unusable")
        and (channel.role == "marker" or channel.mass not in BACKGROUND_MASSES)
    }
    named = [(channel.detector, channel.name, channel.role) for channel in channels.values()]
    if (asked := repr((request.controls, request.panel, named))) not in known:
        known[asked] = _estimate(request, channels)
    plan.matrix, notes = known[asked]
    plan.notes += notes
