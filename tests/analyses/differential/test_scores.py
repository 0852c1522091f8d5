import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from cytovi_workflow.analyses.differential.agreement import icc, panel_agreement
from cytovi_workflow.analyses.differential.da_clusters import da_clusters, shuffled_designs
from cytovi_workflow.analyses.differential.design import designs
from cytovi_workflow.analyses.differential.neighbourhoods import Neighbourhoods
from cytovi_workflow.analyses.differential.scores import cell_scores, region_scorer
from cytovi_workflow.config.differential import Abundance

DONORS, CELLS = 12, 500
GROUP = np.arange(DONORS) % 2
SAMPLE = np.repeat(np.arange(DONORS), CELLS)


def cohort(rare_share, seed=0, donor_shift=0.1, scale=1):
    """Neighbourhoods of four common populations and a rare one, and which cells are the rare."""
    rng = np.random.default_rng(seed)
    rare = rng.random(len(SAMPLE)) < rare_share[SAMPLE]
    centres = 5 * np.eye(5)[np.where(rare, 4, rng.integers(4, size=len(SAMPLE)))]
    latent = rng.normal(centres + rng.normal(0, donor_shift, (DONORS, 5))[SAMPLE])
    return Neighbourhoods.of_cells(scale * latent, SAMPLE, DONORS, seed), rare


@pytest.mark.parametrize("scale", [0.01, 100])
def test_a_rare_enriched_population_scores_highest_at_any_scale(question, scale):
    regions, rare = cohort(np.where(GROUP, 0.025, 0.005), scale=scale)
    scores = cell_scores(designs(*question({"group": GROUP}))[0], regions, SAMPLE)
    assert roc_auc_score(rare, scores) > 0.98
    assert np.median(scores[rare]) == pytest.approx(np.log2(5), abs=0.8)


def test_a_score_does_not_give_away_its_own_donors_group(question):
    regions, _ = cohort(np.zeros(DONORS), donor_shift=0.7)
    honest, leaky = [], []
    for group in np.random.default_rng(0).permuted(np.tile(GROUP, (100, 1)), axis=1):
        (design,) = designs(*question({"group": group}))
        honest.append(roc_auc_score(group[SAMPLE], cell_scores(design, regions, SAMPLE)))
        with_own = region_scorer(regions.counts)(design)[regions.of_cell].mean(axis=1)
        leaky.append(roc_auc_score(group[SAMPLE], with_own))
    assert 0.45 < np.mean(honest) < 0.55
    assert np.mean(leaky) > 0.65


def test_a_population_that_follows_batch_is_not_scored(question):
    group, batch = np.arange(DONORS) // 6, np.repeat([0, 1, 0, 1], [5, 1, 1, 5])
    regions, rare = cohort(np.where(batch, 0.2, 0.01))

    def score(**settings):
        (design,) = designs(*question({"group": group, "batch": batch}, **settings))
        return np.median(cell_scores(design, regions, SAMPLE)[rare])

    assert abs(score()) < 0.5
    assert score(adjust_batch=False) > 1.5


def find(asked, regions, **settings):
    scorer = region_scorer(regions.counts)
    return da_clusters(designs(*asked), regions, scorer, Abundance(**settings), seed=0)


@pytest.mark.parametrize("method", ["kmeans", "leiden"])
def test_the_top_da_cluster_is_the_enriched_population(question, method):
    regions, rare = cohort(np.where(GROUP, 0.08, 0.01))
    asked = question({"group": GROUP})
    clusters, table = find(asked, regions, clusters=method, cluster_count=8, permutations=40)
    top = clusters.of_region[regions.of_cell[:, 0]] == 0
    assert (top & rare).sum() / (top | rare).sum() > 0.85
    assert (table["enriched_in"][0], table["rank"][0]) == ("1", 1)
    assert table["fdr"][0] < 0.06
    assert clusters.counts.sum(axis=1).tolist() == [CELLS] * DONORS


def test_da_clusters_of_noise_are_not_significant(question):
    regions, _ = cohort(np.zeros(DONORS), donor_shift=0.3)
    groups = np.random.default_rng(0).permuted(np.tile(GROUP, (8, 1)), axis=1)
    settings = {"cluster_count": 10, "permutations": 20, "score_weight": 4}
    p = np.array(
        [find(question({"group": group}), regions, **settings)[1]["p"] for group in groups]
    )
    assert 0.35 < p.mean() < 0.65
    assert (p < 0.05).mean() < 0.12


def test_shuffles_keep_pairs_batches_and_donors_whole(question):
    paired = question({"group": GROUP, "pair": np.arange(12) // 2}, paired_by="pair")
    seen = np.array([one.tested[:, 0] for one in shuffled_designs(*designs(*paired), 20, 0)])
    np.testing.assert_allclose(seen[:, ::2], -seen[:, 1::2])
    assert len(np.unique(seen, axis=0)) > 10
    columns = {
        "group": list("aaabbc" * 4),
        "batch": list("xxyxyy" * 4),
        "donor": np.arange(24) % 12,
        "visit": np.arange(24) // 12,
    }
    (design,) = designs(*question(columns, test=["b", "c"], covariates="visit"))
    for one in shuffled_designs(design, 20, 0):
        of_sample = one.tested[one.unit][np.argsort(one.rows)]
        assert (of_sample[:12] == of_sample[12:]).all()
        assert of_sample[np.array(columns["batch"]) == "x"].sum() == 4


def test_icc_equals_shrout_and_fleiss_worked_example():
    ratings = [[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]]
    found = icc(np.reshape(ratings, (-1, 1)), np.repeat(np.arange(6), 4))
    assert found.item() == pytest.approx(0.17, abs=0.005)


def test_panels_agree_when_they_measure_the_same_donors(question):
    rng = np.random.default_rng(0)
    (design,) = designs(*question({"group": np.arange(24) % 2, "donor": np.arange(24) % 12}))
    shares, panels = rng.dirichlet([3] * 5, 24), ["P1"] * 12 + ["P2"] * 12
    same = rng.multinomial(5000, np.tile(shares[:12], (2, 1)))
    assert panel_agreement(design, panels, same)[0].min() > 0.98
    assert abs(panel_agreement(design, panels, rng.multinomial(5000, shares))[1]) < 0.3
    assert panel_agreement(design, ["P1"] * 24, same) is None
