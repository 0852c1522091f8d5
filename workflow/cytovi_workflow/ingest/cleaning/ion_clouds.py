"""Debris and doublets in mass cytometry.

A doublet's ion counts are the sum of two cells'. So a classifier learns to tell the file's events
from sums of pairs of them, which shows it which markers exclude each other in this very sample.
"""

from dataclasses import dataclass

import numpy as np

from cytovi_workflow.ingest.cleaning.network import Network, sigmoid
from cytovi_workflow.ingest.cleaning.signals import BLOCK, spread, thinned

ROUNDS, PAIRS, STEPS = 4, 6000, 150
JITTER = 0.2
"""In standard deviations. It keeps the classifier from learning a small file by heart."""
LONGER = (1.1, 1.9)
"""A doublet's event length over that of its longer cell."""
MORE_DNA, MORE_DNA_SHARE = (1.5, 2.4), 0.5
"""Some of the singlets shown get the DNA of dividing or aneuploid cells, so DNA never suffices."""
BORROWED_SHARE = 0.6
"""Of the sums, those that take their pulse shape from events already suspected."""
MISFIT_SHARE = 0.25
"""Of the sums, those whose Gaussian parameters are off, in any direction."""
UNCLEAR_SHARE = 0.3
"""Of the sums, those too like singlets to be used for counting the file's doublets."""
LOOKALIKES = 0.005
"""The share of single cells that look like sums: rare types, in a file gated for singlets."""
MOST_DOUBLETS = 0.4
LIKELY, LIKELY_WITHOUT_DNA = 0.38, 0.95
"""The probability from which an event goes. Only DNA tells a doublet from a very large cell."""
MOST_CAUGHT = 0.93
"""The last few sums look so like singlets that catching them costs rare cells."""
FEWEST_DNA_COUNTS = 5


def dna_deficit(dna: np.ndarray) -> tuple[np.ndarray, float]:
    """The log of each event's DNA over that of an intact diploid cell, and the lowest kept."""
    logs = np.log(np.maximum(dna, 1))
    sample = thinned(logs)
    cells = sample[sample > np.quantile(sample, 0.9) - np.log(8)]
    # Most of a tumour's cells can have several times the DNA of its normal ones.
    typical = min(np.median(cells), np.quantile(cells, 0.08) + np.log(1.6))
    return logs - typical, -float(np.clip(4 * spread(cells), np.log(3), np.log(8)))


@dataclass
class Columns:
    """Where a file holds each kind of evidence."""

    dna: list[int]
    length: list[int]
    gaussian: list[int]
    markers: list[int]


class DoubletModel:
    def __init__(self, values: np.ndarray, rows: np.ndarray, columns: Columns) -> None:
        self.values = values
        self.order = [*columns.dna, *columns.length, *columns.gaussian, *columns.markers]
        self.dna = slice(0, len(columns.dna))
        self.length = slice(self.dna.stop, self.dna.stop + len(columns.length))
        self.pulse = slice(self.dna.stop, self.length.stop + len(columns.gaussian))
        self.gaussian = slice(self.length.stop, self.pulse.stop)
        self.rng = np.random.default_rng(0)
        self.network = Network(len(self.order), self.rng)

        counts = self._counts(thinned(rows))
        logs = np.log(counts + 1)
        self.centre, self.scale = logs.mean(0), logs.std(0) + 0.05
        events = self._features(counts)
        suspicion = None
        # Each round takes the doublets found so far out of the singlets that it learns from.
        for _ in range(ROUNDS):
            sums, singlets = self._examples(counts, suspicion)
            examples = self._features(np.concatenate([sums, singlets]))
            jitter = JITTER * self.rng.standard_normal(examples.shape, np.float32)
            self.network.train(examples + jitter, np.arange(2 * PAIRS) < PAIRS, STEPS)
            logits = self.network.logits(events)
            of_sums = self.network.logits(examples[:PAIRS])
            clear = np.quantile(of_sums, UNCLEAR_SHARE)
            share = np.mean(logits > clear) / (1 - UNCLEAR_SHARE) - LOOKALIKES
            self.offset = _offset_for(logits, min(share, MOST_DOUBLETS))
            suspicion = sigmoid(logits + self.offset).astype(float).clip(1e-9, 1 - 1e-9)

        has_dna = np.median(counts[:, self.dna].sum(1)) >= FEWEST_DNA_COUNTS
        likely = LIKELY if has_dna else LIKELY_WITHOUT_DNA
        enough = np.quantile(of_sums, 1 - MOST_CAUGHT) + self.offset
        self.bound = max(np.log(likely / (1 - likely)), enough) if share > 0 else np.inf

    def _counts(self, rows: np.ndarray) -> np.ndarray:
        # Unlike `maximum`, `fmax` also turns NaN to 0.
        return np.minimum(np.fmax(self.values[rows][:, self.order], 0), 1e9)

    def _features(self, counts: np.ndarray) -> np.ndarray:
        return (np.log(counts + 1) - self.centre) / self.scale

    def _draw(self, counts: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return counts[self.rng.choice(len(counts), PAIRS, p=weights / weights.sum())]

    def _examples(
        self, counts: np.ndarray, suspicion: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Sums of two events, and single events."""
        weights = np.ones(len(counts)) if suspicion is None else 1 - suspicion
        one, other, singlets = (self._draw(counts, weights) for _ in range(3))
        sums = one + other
        sums[:, self.pulse] = one[:, self.pulse]
        longer = np.maximum(one[:, self.length], other[:, self.length])
        sums[:, self.length] = longer * self.rng.uniform(*LONGER, (PAIRS, 1))
        misfit = sums[-int(MISFIT_SHARE * PAIRS) :, self.gaussian]
        misfit *= self.rng.lognormal(self.rng.normal(0, 0.7, (len(misfit), 1)), 0.3, misfit.shape)
        if suspicion is not None:
            borrowed = slice(int(BORROWED_SHARE * PAIRS))
            sums[borrowed, self.pulse] = self._draw(counts, suspicion)[borrowed, self.pulse]
        dividing = int(MORE_DNA_SHARE * PAIRS)
        singlets[:dividing, self.dna] *= self.rng.uniform(*MORE_DNA, (dividing, 1))
        return sums, singlets

    def log_odds(self, rows: np.ndarray) -> np.ndarray:
        """That each event is a doublet."""
        blocks = (rows[start : start + BLOCK] for start in range(0, len(rows), BLOCK))
        logits = [self.network.logits(self._features(self._counts(block))) for block in blocks]
        return np.concatenate(logits) + self.offset


def _offset_for(logits: np.ndarray, share: float) -> float:
    """The prior log odds at which the expected share of doublets is `share`."""
    offsets = np.linspace(-12, 4, 33, dtype=np.float32)
    return float(np.interp(share, sigmoid(logits[:, None] + offsets).mean(0), offsets))
