import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import wasserstein_distance

from cytovi_workflow.config.populations import Clustering
from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.report.section import Section
from cytovi_workflow.report.sections import biaxial, distances
from cytovi_workflow.report.sections.cohort import describe_cohort
from cytovi_workflow.report.sections.correction import describe_correction, describe_outliers
from cytovi_workflow.report.sections.histograms import BINS, histogram_table
from cytovi_workflow.report.sections.model import describe_training
from cytovi_workflow.report.sections.populations import describe_populations, marker_means
from report_cells import made_cells


def described(folder, describe, *args):
    with Section(folder, "Title") as section:
        describe(section, *args)
    return section.contents


def read(path):
    return pd.read_csv(path, sep="\t", index_col=0)


@pytest.mark.parametrize("seed", range(3))
def test_the_distance_between_batches_is_wassersteins(seed):
    cells = made_cells(events=2000, gaps=2, samples=4, seed=seed)
    groups = cells.rows_by("batch")
    table = distances.marker_distances(cells, groups)
    for column, found in enumerate(table["before"]):
        a, b = (cells.before[rows, column] for rows in groups.values())
        a, b = a[~np.isnan(a)], b[~np.isnan(b)]
        assert found == pytest.approx(wasserstein_distance(a, b) / 2 / np.r_[a, b].std(), rel=0.02)
    assert len(table) == 5 and (table["flag"] == "").all()


def test_a_marker_that_got_worse_or_lost_its_spread_is_flagged(tmp_path):
    cells = made_cells(events=300)
    cells.after[cells.obs["batch"] == "b1", 1] += 3
    cells.after[:, 2] *= 0.3
    contents = described(tmp_path, describe_correction, cells.draw(None, 0), None, 0)
    flags = read(tmp_path / "markers.tsv")["flag"].dropna().to_dict()
    assert flags == {"CD2": "worse", "CD3": "spread changed"}
    assert ["'CD2'" in text for text in contents.cautions] == [True, False, False]
    assert contents.cautions[2].startswith("Possible overcorrection")
    assert "fell for 4 of 5 markers" in contents.findings[1][1]
    assert {"umaps", "histograms_1", "biaxial_1"} <= {item.name for item in contents.items}


def test_removing_a_shift_that_hid_other_cell_types_is_not_worse():
    cells = made_cells(events=1000)
    cluster, batch = (cells.obs[name].cat.codes.to_numpy() for name in ("cluster", "batch"))
    cells.after[:, 0] = np.random.default_rng(0).normal(cluster / 4, 0.3)
    cells.before[:, 0] = cells.after[:, 0] + batch
    cells = cells[np.flatnonzero(np.where(batch, cluster < 8, cluster >= 4))]
    table = distances.marker_distances(cells, cells.rows_by("batch"))
    assert table["after"][0] > 1.25 * table["before"][0] and table["flag"][0] == ""


def test_imputed_values_enter_no_histogram_or_distance():
    cells = made_cells(samples=8, gaps=2)
    groups, column = cells.rows_by("batch"), 4
    expected = distances.marker_distances(cells, groups)
    cells.after[~cells.measured] = 99
    pd.testing.assert_frame_equal(distances.marker_distances(cells, groups), expected)
    row = histogram_table(cells, groups, ["CD5"], "batch").iloc[-1]
    values = cells.after[cells.measured[:, column] & (cells.obs["batch"] == "b1"), column]
    limits = row["from"], row["to"]
    counts = np.histogram(values.astype(float).clip(*limits), BINS, limits)[0]
    assert (row["stage"], row["batch"]) == ("after", "b1") and row["to"] < 10
    np.testing.assert_allclose(row.iloc[-BINS:].astype(float), counts / len(values), atol=1e-4)


def test_mixing_is_0_for_batches_apart_and_1_for_chance():
    rng = np.random.default_rng(0)
    points, codes = rng.normal(size=(1500, 3)), rng.choice(3, 1500, p=[0.7, 0.2, 0.1])
    assert distances.mixing(points, codes, 0) == pytest.approx(1, abs=0.05)
    assert distances.mixing(points + 50 * codes[:, None], codes, 0) == 0


def test_a_failed_stain_makes_its_sample_outlying_and_no_other(tmp_path):
    cells = made_cells(samples=20)
    cells.after[cells.obs["sample"] == "s7", 3] = 0
    (caution,) = described(tmp_path, describe_outliers, cells).cautions
    assert "'s7' (in 'CD4')" in caution
    assert read(tmp_path / "samples.tsv")["flag"].dropna().index.tolist() == ["s7"]


@pytest.mark.parametrize("seed", range(5))
def test_samples_that_differ_by_chance_are_not_outlying(seed):
    cells = made_cells(samples=60, events=100, markers=20, seed=seed)
    overall, single = distances.outliers(distances.sample_distances(cells, cells.rows_by("sample")))
    assert len(overall) == 60 and not overall.any() and not single.any(axis=None)


def test_a_distortion_that_no_histogram_shows_gets_a_biaxial_plot():
    cells = made_cells(markers=7)
    cells.before[:, 6] = cells.before[:, 5]
    cells.after[:, 6] = np.random.default_rng(0).permutation(cells.before[:, 6])
    assert set(biaxial.default_pairs(cells, "batch")[0]) == {5, 6}


def test_chosen_pairs_are_found_in_any_spelling_or_refused_with_the_cause():
    cells = made_cells(gaps=2)
    assert biaxial.chosen_pairs(cells, [("cd4", "CD-1")]) == [(3, 0)]
    with pytest.raises(WorkflowError, match=r"no marker is 'CD44'.*'CD4'"):
        biaxial.chosen_pairs(cells, [("CD44", "CD1")])
    with pytest.raises(WorkflowError, match="no sample measured both"):
        biaxial.chosen_pairs(cells, [("CD4", "CD5")])


def test_one_batch_skips_the_comparisons_with_a_line(tmp_path):
    contents = described(tmp_path, describe_correction, made_cells(batches=1), None, 0)
    assert contents.findings == [
        ("correction", "There is one batch, so batch comparisons are skipped.")
    ]
    assert not contents.items


def test_panels_that_stay_apart_are_flagged_though_batches_mix(tmp_path):
    cells = made_cells(samples=4, gaps=2)
    cells.latent[cells.obs["panel"] == "p1"] += 50
    (caution,) = described(tmp_path, describe_correction, cells, None, 0).cautions
    assert caution.startswith("Cells still group by panel (mixing 0.00)")


def with_populations(folder, cells):
    clusters = cells.obs["cluster"].cat.categories.rename("cluster")
    about = {"cluster_name": "T, " + clusters, "cell_type": "T", "lineage": "T", "ontology": ""}
    catalogue = pd.DataFrame(about, clusters).assign(percent=1, confidence=1, stability=1)
    return described(folder, describe_populations, cells.named(catalogue), catalogue, Clustering())


def test_tiny_samples_and_a_constant_marker_still_give_sections(tmp_path):
    cells = made_cells(samples=4, events=30, markers=2)
    cells.before[:, 1] = cells.after[:, 1] = 0
    assert "100 cells" in described(tmp_path, describe_correction, cells, None, 0).notes[0]
    assert "5 samples" in described(tmp_path, describe_outliers, cells).notes[0]
    with_populations(tmp_path, cells)
    assert read(tmp_path / "heatmap_cluster.tsv").query("marker == 'CD2'")["scaled"].eq(0).all()


def test_a_clusters_mean_uses_imputed_values_only_where_it_has_no_others_and_says_so():
    cells = made_cells(samples=8, gaps=2)
    cells.before[cells.obs["cluster"] == "3", 4] = np.nan
    cells.after[np.isnan(cells.before)] = 99
    found = marker_means(cells, "cluster")
    means, imputed = found["mean"], found["imputed"]
    expected = pd.DataFrame(cells.after, cells.obs["cluster"], cells.markers).mask(~cells.measured)
    expected = expected.groupby(level=0, observed=True).mean()
    np.testing.assert_allclose(means, expected.fillna(99), rtol=1e-5)
    np.testing.assert_array_equal(imputed, expected.isna())
    assert imputed.sum().sum() == 1


def test_a_cluster_of_one_batch_is_flagged(tmp_path):
    cells = made_cells()
    cells = cells[np.flatnonzero((cells.obs["cluster"] != "5") | (cells.obs["batch"] == "b0"))]
    (caution,) = with_populations(tmp_path, cells).cautions
    assert "one batch" in caution and caution.endswith(": 'T, 5'.")


def test_imputed_markers_are_listed_with_their_reliability(tmp_path):
    cells = made_cells(samples=8, gaps=2)
    cells.var.loc["CD5", "reliability"] = 0.2
    contents = described(tmp_path, describe_cohort, cells, [500] * 8 + [0], 0)
    assert contents.findings[0][1].startswith("4,000 events from 8 samples, in 2 batches and 2 p")
    assert "'CD5'" in contents.cautions[0] and "CD4" not in contents.cautions[0]
    assert read(tmp_path / "markers.tsv").loc["CD5"].tolist() == [0.5, 0.2, "p0"]


def test_the_methods_follow_the_stored_model(demo, tmp_path):
    stored = json.loads((demo / "results/model/model.json").read_text())
    stored["recipe"]["model"] |= {"prior": "isotropic", "hidden": 77, "likelihood": "beta"}
    stored["recipe"]["model"] |= {"correction": "decoder"}
    stored["recipe"]["training"] |= {"adversary": "technology", "alignment": 3, "rigidity": 0}
    (tmp_path / "model.json").write_text(json.dumps(stored))
    (tmp_path / "training.tsv").write_bytes((demo / "results/model/training.tsv").read_bytes())
    contents = described(tmp_path / "section", describe_training, tmp_path, 1234, 6)
    text = " ".join(method.text for method in contents.methods)
    assert "1,234 cells" in text and "14 markers into 6 latent dimensions" in text
    assert "77 units, an isotropic prior and a Beta likelihood" in text
    assert "a penalty that aligns batches within each cell state (weight 3)." in text
    assert "adversarial" not in text  # With one technology it had nothing to mix.
