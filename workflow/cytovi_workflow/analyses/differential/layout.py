"""Weighted least squares for many populations at once, with donors as the independent blocks.

Arrays are populations by units by columns. A unit that a population lacks has weight 0.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

NEGLIGIBLE = 1e-9


def basis(columns: np.ndarray) -> np.ndarray:
    """An orthonormal basis of each matrix's span, with zeros in place of aliased columns."""
    sizes, directions = np.linalg.eigh(columns.mT @ columns)
    return columns @ (directions * _inverse_root(sizes, columns.shape[-2])[..., None, :])


def _inverse_root(sizes: np.ndarray, typical: float = 1) -> np.ndarray:
    return (sizes > NEGLIGIBLE * typical) / np.sqrt(np.maximum(sizes, NEGLIGIBLE))


def standardised(columns: np.ndarray) -> np.ndarray:
    """Centred, and of unit variance where they vary."""
    spread = columns.std(axis=0)
    varies = spread > NEGLIGIBLE * np.abs(columns).max(axis=0, initial=0)
    return (columns - columns.mean(axis=0)) / np.where(varies, spread, np.inf)


def independent(columns: np.ndarray) -> np.ndarray:
    """Uncorrelated columns of unit variance that span the same, given an intercept."""
    span = basis(standardised(columns))
    return np.sqrt(len(span)) * span[:, span.any(axis=0)]


@dataclass
class Layout:
    """The columns of one contrast, a row per unit."""

    tested: np.ndarray
    nuisance: np.ndarray
    block: np.ndarray
    """Ascending numbers, equal for the units of one donor or matched pair."""
    paired: bool
    """Each block has an effect of its own, so that only differences within it count."""

    def __post_init__(self) -> None:
        self.nuisance = np.column_stack([np.ones(len(self.block)), independent(self.nuisance)])
        _, self.starts, self.sizes = np.unique(self.block, return_index=True, return_counts=True)

    def block_sums(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, self.starts, axis=1)

    def unweighted(self) -> "Projection":
        return Projection(self, np.ones((1, len(self.block))))


class Sandwich(NamedTuple):
    """The bias-reduced (CR2) variance of Bell and McCaffrey, before any values are known."""

    weights: np.ndarray
    """Times the residuals and summed per block, they give scores whose squares sum to it."""
    df: np.ndarray
    """Satterthwaite's degrees of freedom; 0 where the term or its variance cannot be estimated."""


class Projection:
    """A layout under weights. `ratio` is the variance between blocks over that within them."""

    def __init__(
        self, layout: Layout, weights: np.ndarray, ratio: np.ndarray | None = None
    ) -> None:
        self.layout = layout
        typical = weights.sum(axis=1) / np.maximum((weights > 0).sum(axis=1), 1)
        self.root = np.sqrt(weights / np.where(typical > 0, typical, 1)[:, None])[..., None]
        self.pull = None
        if layout.paired or ratio is not None:
            mass = np.maximum(layout.block_sums(self.root**2), 1e-30)
            kept = 0 if ratio is None else 1 / np.sqrt(1 + ratio[:, None, None] * mass)
            self.pull = self.root * ((1 - kept) / mass)[:, layout.block]
        self.span = basis(self.decorrelated(self.root * layout.nuisance))

    def decorrelated(self, weighted: np.ndarray) -> np.ndarray:
        """Less the part of each block's mean that its own effect explains."""
        if self.pull is None:
            return weighted
        sums = self.layout.block_sums(self.root * weighted)
        return weighted - self.pull * sums[:, self.layout.block]

    def residuals(self, values: np.ndarray) -> np.ndarray:
        """Weighted, and free of the nuisance columns."""
        weighted = self.decorrelated(self.root * values)
        return weighted - self.span @ (self.span.mT @ weighted)

    @property
    def freedom(self) -> np.ndarray:
        """Per unit, one minus its leverage on the nuisance columns."""
        own = self.pull * self.root if self.layout.paired else 0
        return (self.root > 0) - own - np.square(self.span).sum(axis=2, keepdims=True)

    @property
    def contrast(self) -> np.ndarray:
        """An orthonormal basis of what the tested columns add."""
        return basis(self.residuals(standardised(self.layout.tested)))

    def sandwich(self) -> Sandwich:
        contrast, layout = self.contrast, self.layout
        span = np.concatenate([self.span, contrast], axis=2)
        weights, trace, square, between = np.zeros_like(contrast), 0.0, 0.0, 0.0
        for size in np.unique(layout.sizes):
            units = layout.starts[layout.sizes == size, None] + np.arange(size)
            rows = span[:, units]
            left, directions = np.linalg.eigh(np.eye(size) - rows @ rows.mT)
            undo = directions * _inverse_root(left, 100)[..., None, :] @ directions.mT
            weights[:, units] = own = undo @ contrast[:, units]
            fitted = own.mT @ rows
            lost = fitted @ fitted.mT
            kept = own.mT @ own - lost
            trace += np.einsum("pbii->p", kept)
            square += (kept**2 - lost**2).sum(axis=(1, 2, 3))
            flat = fitted.reshape(len(span), -1, span.shape[2])
            between += flat.mT @ flat
        is_estimable = contrast.any(axis=1).all(axis=1) & (np.asarray(trace) > 1e-3)
        df = trace**2 / np.maximum(square + np.square(between).sum(axis=(1, 2)), NEGLIGIBLE)
        # A block that the model fits exactly has no residual, and is taken to vary as the others.
        scale = np.sqrt(contrast.shape[2] / np.maximum(trace, NEGLIGIBLE))
        return Sandwich(weights * scale[:, None, None], df * is_estimable)
