"""Clusters in words: their cell type, and the markers that set them apart."""

import numpy as np
import pandas as pd

from cytovi_workflow.core.keys import UNASSIGNED
from cytovi_workflow.populations.gating import Gating

MOST_WORDS = 4
APART = 0.25
"""The share of the way from negative to positive by which two clusters clearly differ."""
NEGATIVE_BELOW, DIM_BELOW = 0.25, 0.6


def brightness(medians: pd.DataFrame, gating: Gating) -> pd.DataFrame:
    """Clusters by markers, from 0 where negative cells lie to 1 where positive ones do."""
    levels = gating.levels
    negative = np.where(levels.everywhere, levels.background, levels.negative)
    return (medians[gating.markers] / gating.units - negative) / (levels.positive - negative)


def _state(level: float) -> str:
    return "-" if level < NEGATIVE_BELOW else "dim" if level < DIM_BELOW else "+"


def _word(marker: str, own: float, other: float) -> str:
    """Where both clusters have the marker, the word says which has more."""
    if _state(own) != _state(other):
        return marker + _state(own)
    return marker + ("hi" if own > other else "lo")


def phenotype(own: pd.Series, typical: pd.Series) -> str:
    """The markers that a cluster has, those that other cells lack first."""
    shown = (own.clip(upper=1.2) - typical)[own >= NEGATIVE_BELOW].nlargest(MOST_WORDS)
    shown = shown.index[shown >= min(APART, shown.max())]
    return " ".join(marker + _state(own[marker]) for marker in shown)


def _contrast(own: pd.Series, siblings: pd.DataFrame) -> str:
    """Few markers that tell a cluster from every other of its type. Having one says most."""
    words: list[str] = []
    while len(siblings) and len(words) < MOST_WORDS:
        gaps = own - siblings
        marker = gaps.where(gaps > 0, -0.75 * gaps).clip(upper=1).sum().idxmax()
        if words and gaps[marker].abs().max() < APART:
            break
        words.append(_word(marker, own[marker], siblings.at[gaps[marker].abs().idxmax(), marker]))
        siblings = siblings[gaps[marker].abs() < APART].drop(columns=marker)
        own = own.drop(marker)
        if own.empty:
            break
    return " ".join(words)


def cluster_words(bright: pd.DataFrame, cell_types: pd.Series) -> pd.Series:
    """Per cluster, what follows its type's name. Cells without a name of their own say most."""
    words = {}
    for cluster, name in cell_types.items():
        own, siblings = bright.loc[cluster], bright[cell_types == name].drop(index=cluster)
        is_nameless = name == UNASSIGNED or name.endswith(", other")
        words[cluster] = (
            phenotype(own, bright.median()) if is_nameless else _contrast(own, siblings)
        )
    return pd.Series(words)


def cluster_names(cell_types: pd.Series, words: pd.Series) -> pd.Series:
    """Such as 'CD8 TEMRA, CD57+'. The cluster's number tells apart any that are still alike."""
    names = (cell_types + ", " + words).where(words != "", cell_types)
    return names.mask(names.duplicated(keep=False), names + " (cluster " + names.index + ")")
