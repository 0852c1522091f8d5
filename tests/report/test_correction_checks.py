"""The checks of the correction, on cells whose correction is known."""

import numpy as np
import pytest

from cytovi_workflow.report.section import Section
from cytovi_workflow.report.sections import correction_checks as checks
from cytovi_workflow.report.sections.correction import describe_outliers
from report_cells import made_cells


def described(folder, describe, cells):
    with Section(folder, "") as section:
        describe(section, cells)
    return section.contents


@pytest.fixture
def cells():
    """Sample s0 has far more CD1 in cluster 3 than the others."""
    cells = made_cells(samples=8, events=800)
    cells.before = cells.after + np.float32(0.2) * (cells.obs[["batch"]] == "b1").to_numpy()
    for values in (cells.before, cells.after):
        values[special(cells), 0] += 3
    return cells


def special(cells):
    return ((cells.obs["sample"] == "s0") & (cells.obs["cluster"] == "3")).to_numpy()


def test_a_true_correction_passes(cells, tmp_path):
    contents = described(tmp_path, checks.describe_overcorrection, cells)
    assert not contents.cautions
    assert "kept 100%" in contents.findings[0][1]


def test_an_erased_difference_names_its_marker_cluster_and_sample(cells, tmp_path):
    cells.after[special(cells), 0] -= 2.4
    kept = checks.differences_kept(cells).set_index(["cluster", "marker"])["kept"]
    assert kept["3", "CD1"] == pytest.approx(0.2, abs=0.03)
    lost, far = described(tmp_path, checks.describe_overcorrection, cells).cautions
    assert "CD1 in cluster 3" in lost
    assert "s0 (cluster 3, CD1)" in far


def test_anchors_are_compared_and_a_wrong_one_is_named(tmp_path):
    cells = made_cells(samples=4, events=3000)
    cells.obs["anchor"] = cells.obs["sample"].astype(str).map({"s0": "Ref", "s1": "ref"})
    table = checks.replicate_distances(cells)
    runs = cells.before[:6000]
    np.testing.assert_allclose(table["before"], 1 / runs.std(axis=0), rtol=0.15)
    assert not described(tmp_path, checks.describe_anchors, cells).cautions
    cells.after[:3000, 1] += 2
    assert "CD2 of Ref" in described(tmp_path, checks.describe_anchors, cells).cautions[0]


@pytest.mark.parametrize(("odd", "cautions"), [(2, 1), (8, 0)])
def test_a_few_odd_samples_are_outlying_and_many_are_a_varied_cohort(tmp_path, odd, cautions):
    cells = made_cells(samples=20, markers=8)
    for index in range(odd):
        cells.after[cells.obs["sample"] == f"s{index}", index] += 6
    contents = described(tmp_path, describe_outliers, cells)
    assert len(contents.cautions) == cautions
    assert ("were kept" if cautions else "8 of 20") in " ".join(contents.cautions + contents.notes)
