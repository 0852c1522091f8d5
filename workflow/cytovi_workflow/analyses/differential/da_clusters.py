"""The paper's DA clusters: clusters of the latent joined with the abundance scores.

They are built from the condition, so an ordinary test on them finds differences in pure noise.
Their p-values come from repeating scores, clusters and statistic on shuffled conditions. Clustering
the neighbourhoods instead of the cells makes that affordable.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans

from cytovi_workflow.analyses.differential.layout import Projection
from cytovi_workflow.analyses.differential.neighbourhoods import Neighbourhoods
from cytovi_workflow.analyses.differential.regression import false_discovery_rate
from cytovi_workflow.analyses.differential.sample_tests import abundance
from cytovi_workflow.analyses.differential.scores import unit_weights
from cytovi_workflow.analyses.differential.units import Design
from cytovi_workflow.analyses.differential.wording import ends
from cytovi_workflow.config.differential import Abundance
from cytovi_workflow.config.populations import Clustering
from cytovi_workflow.core.indicators import indicators
from cytovi_workflow.core.keys import BATCH
from cytovi_workflow.populations.clustering import leiden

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
    counts = regions.core_counts @ indicators(of_region)
    return DaClusters(of_region, counts, means[:, order])


def _strength(design: Design, projection: Projection, counts: np.ndarray) -> np.ndarray:
    """Per cluster, the absolute partial correlation of its frequency with the tested column."""
    counts = design.total(counts)
    # The root evens out the variance of counts; the log, that of donors.
    values = np.arcsinh(np.sqrt(1000 * counts / np.maximum(counts.sum(axis=1), 1)[:, None]))
    (columns,) = projection.residuals(np.column_stack([design.tested, values]))
    columns /= np.linalg.norm(columns, axis=0) + 1e-9
    return np.abs(columns[:, 0] @ columns[:, 1:])


def shuffled_designs(design: Design, count: int, seed: int) -> Iterator[Design]:
    """The tested column shuffled between donors of a batch or, if paired, turned round in pairs.

    Contrasts of the same donors get the same shuffles.
    """
    rng = np.random.default_rng(seed)
    is_plain = len(design.factors) < 2 and not design.pairing
    tested = design.tested if is_plain else design.layout().unweighted().residuals(design.tested)[0]
    batches = design.terms.get(BATCH, np.zeros((len(design.rows), 1)))
    batches = np.logical_or.reduceat(batches, design.first_files)
    strata = defaultdict(list)
    for units in np.split(np.arange(len(tested)), np.flatnonzero(np.diff(design.block)) + 1):
        strata[len(units), batches[units].any(axis=0).tobytes()].append(units)
    alike = list(map(np.array, strata.values()))
    for _ in range(count):
        if design.pairing:
            shuffled = tested * rng.choice([-1, 1], (design.block.max() + 1, 1))[design.block]
        else:
            shuffled = np.empty_like(tested)
            for units in alike:
                shuffled[units] = tested[rng.permutation(units)]
        yield replace(design, tested=shuffled)


def da_clusters(
    contrasts: Sequence[Design],
    regions: Neighbourhoods,
    scorer: Scorer,
    settings: Abundance,
    seed: int,
) -> tuple[DaClusters, pd.DataFrame]:
    """The clusters, and one row for each of them and each contrast."""
    events = regions.core_counts.sum(axis=1)
    projections = [
        Projection(design.layout(events), unit_weights(design.total(events))[None])
        for design in contrasts
    ]

    def procedure(contrasts: Sequence[Design]) -> tuple[DaClusters, np.ndarray]:
        clusters = find_clusters(regions, np.array(list(map(scorer, contrasts))), settings, seed)
        pairs = zip(contrasts, projections, strict=True)
        return clusters, np.concatenate([_strength(*pair, clusters.counts) for pair in pairs])

    clusters, observed = procedure(contrasts)
    shuffles = (shuffled_designs(design, settings.permutations, seed) for design in contrasts)
    null = np.concatenate([observed, *(procedure(one)[1] for one in zip(*shuffles, strict=True))])
    tables = []
    for design, scores in zip(contrasts, clusters.scores, strict=True):
        table = abundance(design, clusters.counts, clusters.counts.sum(axis=1))
        table = table.drop(columns=["ci_low", "ci_high", "p", "p_proportional"], errors="ignore")
        lower, higher = ends(design)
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
