"""The space in which a lineage is traced: principal components of all markers."""

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA

# A component with less than this share of the first one's variance is taken for noise.
SMALLEST_COMPONENT = 0.01


def standardise(corrected: np.ndarray, measured: np.ndarray, technology: pd.Series) -> np.ndarray:
    """Centre each marker, and divide by its spread among the cells that measured it.

    Imputed values vary little where a marker is only noise. Their own spread would blow that up.
    """
    standard = np.empty_like(corrected)
    for rows in technology.groupby(technology, observed=True).indices.values():
        values, known = corrected[rows], measured[rows]
        values -= values.mean(axis=0)
        spread = values.std(axis=0, where=known | ~known.any(axis=0))
        standard[rows] = values / np.where(spread > 0, spread, 1)
    return standard


def principal_components(values: np.ndarray, most: int) -> np.ndarray:
    pca = PCA(min(most, *values.shape), svd_solver="covariance_eigh").fit(values)
    variance = pca.explained_variance_
    return pca.transform(values)[:, : max(2, (variance >= SMALLEST_COMPONENT * variance[0]).sum())]
