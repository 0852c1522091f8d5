"""One dye's spectrum from its control, without gates.

The brightest events of a control are often dead cells, clumps or monocytes, whose own glow would
pass for dye. So the positives are those with the most dye for their glow, and each is compared
with negatives of the same size and granularity.
"""

from typing import NamedTuple

import numpy as np

from cytovi_workflow.ingest.cleaning.signals import spread, thinned

FEWEST_POSITIVES, MOST_POSITIVES = 20, 400
MOST_NEGATIVES, NEIGHBOURS = 5000, 10
FEWEST_TO_SEE_GLOW = 5
"""With fewer detectors, there may be none that the dye leaves dark."""
MAIN_SHARE, DYE_OVER_GLOW = 0.6, 25


class Tube(NamedTuple):
    signal: np.ndarray
    """Events by detectors."""
    scatter: np.ndarray

    def rows(self, wanted: np.ndarray) -> "Tube":
        return Tube(self.signal[wanted], self.scatter[wanted])


class Stain(NamedTuple):
    spectrum: np.ndarray
    """On no particular scale."""
    positives: np.ndarray
    negatives: np.ndarray
    separation: float
    """The positives' dye, in standard deviations of the background."""


class Background:
    """What a carrier looks like without a dye."""

    def __init__(self, tube: Tube) -> None:
        self.tube = Tube(*(thinned(part, MOST_NEGATIVES) for part in tube))
        low, self.centre = np.quantile(self.tube.signal.astype(float), [0.16, 0.5], axis=0)
        # Analogue instruments pile their negatives up on the lowest channel.
        self.noise = np.maximum(self.centre - low, 1e-3 * np.ptp(self.centre) + 1e-6)
        self.scaled = self.scale(self.tube.signal)
        size = np.sqrt(np.mean(self.scaled**2, 1, keepdims=True))
        tamed = self.scaled / np.maximum(size / 3, 1)
        variances, axes = np.linalg.eigh(tamed.T @ tamed / len(tamed))
        self.whitening = axes / np.sqrt(variances + 0.01)
        self.glow = np.abs(axes[:, -1]) * np.sqrt(variances[-1]) + 1e-6

    def scale(self, signal: np.ndarray) -> np.ndarray:
        return (signal - self.centre) / self.noise

    def meter(self, spectrum: np.ndarray) -> np.ndarray:
        """Weights that read the amount of this dye, and as little as possible of the carrier."""
        weights = self.whitening @ (spectrum @ self.whitening)
        return weights / (weights @ spectrum)


def _glow(scaled: np.ndarray, background: Background) -> np.ndarray:
    """Each event's autofluorescence, which can be no more than its darkest detector allows."""
    if scaled.shape[1] < FEWEST_TO_SEE_GLOW:
        return np.ones(len(scaled))
    most = ((scaled + 3) / background.glow).min(1).clip(0)
    return most + np.median(most) + 1


def _nearest(scatter: np.ndarray, among: np.ndarray) -> np.ndarray:
    if not scatter.shape[1]:
        return np.arange(len(scatter) * NEIGHBOURS).reshape(-1, NEIGHBOURS) % len(among)
    unit = spread(among) + 1e-9
    ours, theirs = scatter / unit, among / unit
    distances = np.sum(theirs**2, 1) - 2 * ours @ theirs.T
    return np.argpartition(distances, NEIGHBOURS - 1, 1)[:, :NEIGHBOURS]


def _slope(excess: np.ndarray, amount: np.ndarray) -> np.ndarray:
    """Of each detector on the amount, through zero. Events that stray count for less."""
    slope = np.median(excess * np.sign(amount)[:, None], 0) / np.median(np.abs(amount))
    for _ in range(3):
        misfit = np.mean((excess - np.outer(amount, slope)) ** 2, 1) + 1e-12
        weights = amount / np.maximum(misfit, np.median(misfit))
        slope = weights @ excess / (weights @ amount)
    return slope


def _first_guess(scaled: np.ndarray, glow: np.ndarray, background: Background) -> np.ndarray:
    """From the events least like the background: the very few, in case the marker is rare, or
    more, in case those few were carried over from the tube before."""
    oddness = np.linalg.norm(scaled @ background.whitening, axis=1) + 1e-9
    order = np.argsort(-oddness / glow)
    tops = (order[: max(FEWEST_POSITIVES, len(order) // share)] for share in (1000, 20))
    guesses = [np.median(scaled[top] / oddness[top, None], 0) for top in tops]
    # A guess has unit length when whitened, so its amounts are in standard deviations.
    clear = 10 * glow / np.median(glow)
    rare, common = (np.sum(scaled @ background.meter(guess) > clear) for guess in guesses)
    return guesses[int(common > 1.5 * rare)]


def find_stain(tube: Tube, background: Background, detector: int | None = None) -> Stain:
    """The search starts at `detector`, if that is known."""
    scaled = background.scale(tube.signal)
    glow = _glow(scaled, background)
    if detector is None:
        spectrum = _first_guess(scaled, glow, background)
    else:
        spectrum = np.eye(scaled.shape[1])[detector]
    for _ in range(3):
        meter = background.meter(spectrum)
        amount = scaled @ meter
        purity = amount / glow
        order = np.argsort(-purity)
        bright = np.sum(purity > purity[order[FEWEST_POSITIVES - 1]] / 3)
        top = order[: max(FEWEST_POSITIVES, min(bright, len(order) // 5, MOST_POSITIVES))]
        # The tube's own negatives share whatever else was done to it.
        dim = np.flatnonzero(amount < np.median(amount[top]) / 3)
        has_own = len(dim) > len(scaled) / 10
        others = tube.rows(thinned(dim, MOST_NEGATIVES)) if has_own else background.tube
        alike = others.signal[_nearest(tube.scatter[top], others.scatter)]
        excess = (tube.signal[top] - np.median(alike, 1)) / background.noise
        spectrum = _slope(excess, excess @ meter)
    middle, high = np.quantile(background.scaled @ meter, [0.5, 0.84])
    separation = float(np.median(excess @ meter) / max(high - middle, 1e-9))
    negatives = alike[:, :3].reshape(-1, scaled.shape[1])
    return Stain(spectrum * background.noise, tube.signal[top], negatives, separation)


def spill_in_main_cells(tube: Tube, blank: Tube, detector: int) -> np.ndarray | None:
    """The slopes that leave the control flat in a scatter gate, as an operator would set them.

    None if the dye does not dominate there, as when it stains only rare or large cells.
    """
    if not tube.scatter.shape[1]:
        return None
    centre, unit = np.median(tube.scatter, 0), spread(tube.scatter) + 1e-9
    own, theirs = (np.linalg.norm((one.scatter - centre) / unit, axis=1) for one in (tube, blank))
    reach = np.quantile(own, MAIN_SHARE)
    cells, plain = thinned(tube.signal[own <= reach]), blank.signal[theirs <= reach, detector]
    dye = cells[:, [detector]]
    if len(plain) < FEWEST_POSITIVES or DYE_OVER_GLOW * plain.var() >= dye.var():
        return None
    weights = np.ones_like(cells)
    for _ in range(10):  # Huber's regression, of every detector at once.
        x, y = (part - (weights * part).sum(0) / weights.sum(0) for part in (dye, cells))
        slopes = (weights * x * y).sum(0) / (weights * x * x).sum(0)
        misfit = np.abs(y - slopes * x) + 1e-9
        weights = np.minimum(1, 2 * np.median(misfit, 0) / misfit)
    return slopes


def autofluorescence(signal: np.ndarray) -> np.ndarray:
    """The mean spectrum of unstained cells, less the brightest 2%, which are mostly clumps."""
    total = signal.sum(1)
    mean = signal[total <= np.quantile(total, 0.98)].mean(0, dtype=float)
    return mean / mean.max()


def without_glow(spectrum: np.ndarray, glow: np.ndarray) -> np.ndarray:
    """A dye leaves some detectors dark: what is left in those is autofluorescence."""
    seen = glow > 0.15 * glow.max()
    return spectrum - glow * np.quantile(spectrum[seen] / glow[seen], 0.1)


def find_glow(signal: np.ndarray, detector: int) -> np.ndarray:
    """How unstained cells' signals rise with that in one detector."""
    excess = signal - np.median(signal, 0)
    top = excess[np.argsort(excess[:, detector])[-len(signal) // 10 :]]
    return _slope(top, top[:, detector]).clip(0)
