"""Draw the cells of a specimen, and see them through its panel and batch."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cytovi_workflow.config.analyses import Simulation
from cytovi_workflow.simulate import blood
from cytovi_workflow.simulate.design import Specimen
from cytovi_workflow.simulate.lineage import lineage
from cytovi_workflow.simulate.tissue import STEPS, Tissue, stream, tissue_of

CHUNK = 100_000


@dataclass
class SimulatedCells:
    population: pd.Categorical
    pseudotime: np.ndarray
    scatter: np.ndarray
    """Forward and side scatter."""
    truth: np.ndarray
    """Every marker of the tissue, free of batch effects."""
    stained: np.ndarray
    """The panel's markers, with the batch's effects."""


def build_tissue(settings: Simulation) -> Tissue:
    if settings.tissue == "lineage":
        return lineage(settings.markers or 350, settings.backbone or 5, settings.seed)
    populations, named = {
        "blood": (blood.BLOOD, blood.BLOOD_MARKERS),
        "cll": (blood.CLL, blood.CLL_MARKERS),
    }[settings.tissue]
    n_markers = settings.markers or len(named)
    return tissue_of(populations, named, n_markers, settings.backbone or 14, settings.seed)


class Cohort:
    def __init__(self, settings: Simulation, specimens: list[Specimen]) -> None:
        self.settings = settings
        self.tissue = build_tissue(settings)
        names = list(dict.fromkeys(specimen.panel for specimen in specimens))
        shared, others = np.split(np.arange(len(self.tissue.markers)), [self.tissue.backbone])
        self.columns = {
            name: np.concatenate([shared, own])
            for name, own in zip(names, np.array_split(others, len(names)), strict=True)
        }

    def markers(self, specimen: Specimen) -> list[str]:
        return [self.tissue.markers[column] for column in self.columns[specimen.panel]]

    def n_events(self, specimen: Specimen) -> int:
        return specimen.events or self.settings.events

    def draw(self, specimen: Specimen) -> Iterator[SimulatedCells]:
        """A specimen's cells, in chunks."""
        tissue = self.tissue
        random = stream(self.settings.seed, "cells", specimen.sample)
        names = pd.Categorical(tissue.names, categories=list(dict.fromkeys(tissue.names)))
        scatter = np.array([population.scatter for population in tissue.populations], np.float32)
        levels = self._levels(specimen)
        # Bright cells vary more than negative ones, and vary together, with the cell's size.
        spread, size_effect = 0.2 + 0.025 * levels, 0.025 * levels
        populations = self._populations(specimen, random)
        for start in range(0, len(populations), CHUNK):
            which = populations[start : start + CHUNK]
            step = self._steps(len(which), random)
            size = random.standard_normal((len(which), 1), np.float32)
            truth = random.standard_normal((len(which), len(tissue.markers)), np.float32)
            truth *= spread[which, step]
            truth += levels[which, step] + size * size_effect[which, step]
            jitter = random.standard_normal((len(which), 2), np.float32)
            yield SimulatedCells(
                population=names[which],
                pseudotime=tissue.pseudotime[which, step],
                scatter=scatter[which] * np.exp(0.08 * size + 0.07 * jitter),
                truth=truth,
                stained=self._stain(truth, specimen),
            )

    def _donor(self, specimen: Specimen, trait: str) -> np.random.Generator:
        return stream(self.settings.seed, trait, specimen.donor or specimen.sample)

    def _is_affected(self, specimen: Specimen) -> bool:
        return self.settings.tissue == "blood" and specimen.condition == self.settings.affected

    def _steps(self, count: int, random: np.random.Generator) -> np.ndarray:
        # In blood most cells rest at one end of their continuum; in a lineage they flow evenly.
        shape = 1 if self.settings.tissue == "lineage" else 0.6
        return (random.beta(shape, shape, count) * (STEPS - 1)).round().astype(np.intp)

    def _populations(self, specimen: Specimen, random: np.random.Generator) -> np.ndarray:
        tissue, count = self.tissue, self.n_events(specimen)
        shares = np.array([population.share for population in tissue.populations])
        if self._is_affected(specimen):
            shares[tissue.names.index(blood.ENRICHED)] = blood.ENRICHED_SHARE
        shares *= self._donor(specimen, "shares").lognormal(0, tissue.donor_spread, len(shares))
        drawn = random.choice(len(shares), count, p=shares / shares.sum())
        if blood.TUMOUR in tissue.names:
            clone = tissue.names.index(blood.TUMOUR) + (specimen.light_chain == "lambda")
            drawn[random.choice(count, round(specimen.burden * count), replace=False)] = clone
        return drawn

    def _levels(self, specimen: Specimen) -> np.ndarray:
        """The tissue's paths as they run in this donor. Tumours differ more than normal cells."""
        tissue = self.tissue
        random = self._donor(specimen, "levels")
        gain = 1 + random.normal(0, 0.015, (1, 1, len(tissue.markers)))
        levels = tissue.paths * gain
        levels[np.array(tissue.names) == blood.TUMOUR] *= 1 + random.normal(0, 0.07, gain.shape)
        population, marker, change = blood.STATE_CHANGE
        if self._is_affected(specimen) and marker in tissue.markers:
            levels[tissue.names.index(population), :, tissue.markers.index(marker)] += change
        return levels.astype(np.float32)

    def _stain(self, truth: np.ndarray, specimen: Specimen) -> np.ndarray:
        """Each batch shifts, stretches and bends each marker, and keeps the order of its values."""
        columns = self.columns[specimen.panel]
        random = stream(self.settings.seed, "batch", specimen.batch)
        effects = random.uniform(-1, 1, (truth.shape[1], 3)) * [0.25, 0.15, 0.25]
        shift, stretch, bend = (self.settings.batch_effect * effects[columns].T).astype(np.float32)
        values = truth[:, columns]
        return shift + (1 + stretch) * values + bend * np.sin(values)
