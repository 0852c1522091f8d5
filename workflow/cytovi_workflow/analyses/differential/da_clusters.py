"""The paper's DA clusters: clusters of the latent joined with the abundance scores.

They are built from the condition, so an ordinary test on them finds differences in pure noise.
Their p-values come from repeating scores, clusters and statistic on shuffled conditions. Clustering
the neighbourhoods instead of the cells makes that affordable.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans

from cytovi_workflow.analyses.differential.design import (
    Design,
    Sheet,
    basis,
    designs,
    overall_design,
)
from cytovi_workflow.analyses.differential.neighbourhoods import Neighbourhoods
from cytovi_workflow.analyses.differential.regression import false_discovery_rate
from cytovi_workflow.analyses.differential.sample_tests import abundance
from cytovi_workflow.analyses.differential.scores import unit_weights
from cytovi_workflow.config.differential import Abundance, Comparison
from cytovi_workflow.config.populations import Clustering
from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.core.keys import BATCH
from cytovi_workflow.populations.clustering import leiden
from cytovi_workflow.populations.summary import membership
from cytovi_workflow.sheets import levels

DA_CLUSTER = "da_cluster"
LARGEST_SCORE = 6
Scorer = Callable[[Design], np.ndarray]
"""Gives one score per neighbourhood."""


@dataclass
class DaClusters:
    of_region: np.ndarray
    """Numbered from the highest score of the first contrast to the lowest."""
    counts: np.ndarray
    """Samples by clusters."""
    scores: np.ndarray
    """Contrasts by clusters: the mean over the cluster's neighbourhoods."""


def find_clusters(
    regions: Neighbourhoods, scores: np.ndarray, settings: Abundance, seed: int
) -> DaClusters:
    """`scores` is contrasts by neighbourhoods."""
    # A score of 2 is as far as a typical cell is from the centre, whatever the latent's scale.
    radius = np.sqrt(regions.centres.var(axis=0).sum())
    stretch = settings.score_weight * radius / 2 / np.sqrt(len(scores))
    points = np.column_stack(
        [regions.centres, stretch * scores.T.clip(-LARGEST_SCORE, LARGEST_SCORE)]
    )
    if settings.clusters == "leiden":
        found = leiden(points.astype(np.float32), Clustering(resolution=settings.resolution), seed)
    else:
        count = min(settings.cluster_count, len(points))
        found = KMeans(count, n_init=1, random_state=seed).fit_predict(points)
    found = np.unique(found, return_inverse=True)[1]
    means = np.array([np.bincount(found, row) for row in scores]) / np.bincount(found)
    order = np.argsort(-means[0], kind="stable")
    of_region = np.argsort(order)[found]
    counts = regions.core_counts @ membership(of_region, len(order)).T
    return DaClusters(of_region, counts, means[:, order])


def _strength(design: Design, counts: np.ndarray) -> np.ndarray:
    """Per cluster, the absolute partial correlation of its frequency with the tested column."""
    events = counts.sum(axis=1)
    root = np.sqrt(unit_weights(design.total(events)))[:, None]
    tested, nuisance = design.matrices(events)
    # The root evens out the variance of counts; the log, that of donors.
    shares = design.total(counts) / np.maximum(design.total(events), 1)[:, None]
    values = np.arcsinh(np.sqrt(shares * 1000))
    columns, span = root * np.column_stack([tested, values]), basis(root * nuisance)
    columns -= span @ (span.T @ columns)
    columns /= np.linalg.norm(columns, axis=0) + 1e-9
    return np.abs(columns[:, 0] @ columns[:, 1:])


def shuffled_designs(
    sheet: Sheet, comparison: Comparison, count: int, seed: int
) -> Iterator[list[Design]]:
    """The condition shuffled between donors of a batch or, if paired, within each pair."""
    whole = overall_design(sheet, comparison) or designs(sheet, comparison)[0]
    column = levels.find_name(comparison.column, sheet, "a column of the sample sheet")
    strata = defaultdict(list)
    for unit, file in enumerate(whole.first_files):
        batches = {sheet[BATCH][row] for row in whole.rows[whole.unit == unit]}
        blocked = frozenset(batches if BATCH in whole.terms else ())
        strata[whole.pair[file] if whole.pair else blocked].append(unit)
    values = np.array(sheet[column], object)
    of_unit, rng = values[whole.rows[whole.first_files]], np.random.default_rng(seed)
    # Of pooled levels, a unit keeps only one, so the config's levels are given anew.
    present = set(of_unit)
    pooled = {
        side: [
            level for level in levels.find_levels(named, values, column, other) if level in present
        ]
        for side, named, other in [
            ("test", comparison.test, comparison.reference),
            ("reference", comparison.reference, comparison.test),
        ]
    }
    comparison = comparison.model_copy(update=pooled)
    for _ in range(count):
        for units in strata.values():
            of_unit[units] = rng.permutation(of_unit[units])
        values[whole.rows] = of_unit[whole.unit]
        # A shuffle that happens to match a covariate would have been refused.
        with suppress(WorkflowError):
            yield designs(sheet | {column: list(values)}, comparison)


def da_clusters(
    sheet: Sheet,
    comparison: Comparison,
    regions: Neighbourhoods,
    scorer: Scorer,
    settings: Abundance,
    seed: int,
) -> tuple[DaClusters, pd.DataFrame]:
    """The clusters, and one row for each of them and each contrast."""

    def procedure(contrasts: Sequence[Design]) -> tuple[DaClusters, np.ndarray]:
        clusters = find_clusters(regions, np.array(list(map(scorer, contrasts))), settings, seed)
        return clusters, np.concatenate([_strength(one, clusters.counts) for one in contrasts])

    contrasts = designs(sheet, comparison)
    clusters, observed = procedure(contrasts)
    shuffles = shuffled_designs(sheet, comparison, settings.permutations, seed)
    null = np.concatenate([observed, *(procedure(shuffled)[1] for shuffled in shuffles)])
    tables = []
    for design, scores in zip(contrasts, clusters.scores, strict=True):
        table = abundance(design, clusters.counts, clusters.counts.sum(axis=1))
        table = table.drop(columns=["ci_low", "ci_high", "p", "p_mannwhitney"], errors="ignore")
        lower, higher = design.groups or ["low values", "high values"]
        about = {
            DA_CLUSTER: [f"DA{number}" for number in table.index],
            "contrast": design.name,
            "enriched_in": np.where(scores > 0, higher, lower),
            "rank": pd.Series(np.abs(scores)).groupby(scores > 0).rank("first", False).astype(int),
            "score": scores,
        }
        tables.append(pd.concat([pd.DataFrame(about), table], axis=1))
    table = pd.concat(tables, ignore_index=True)
    table.insert(6, "p", (null >= observed[:, None] - 1e-9).mean(axis=1))
    table.insert(7, "fdr", false_discovery_rate(table["p"]))
    return clusters, table
