"""Tests over nested populations, and the sentences made of them."""

import re

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from statsmodels.stats.multitest import multipletests

import cytovi_workflow as cw
from cytovi_workflow.report.sections.comparison_findings import findings as found

# Lineage, cell type and share of each cluster.
TREE = [
    ("Monocytes", "Classical monocytes", 0.2),
    ("Monocytes", "Non-classical monocytes", 0.03),
    ("T cells", "CD4 T cells", 0.2),
    ("T cells", "CD4 T cells", 0.1),
    ("T cells", "CD8 T cells", 0.2),
    ("T cells", "Tregs", 0.02),
    ("B cells", "B cells", 0.1),
    ("NK cells", "NK cells", 0.1),
    ("unassigned", "unassigned", 0.05),
]
GROUPS = pd.DataFrame({"group": ["NR", "R"] * 8})


def cohort(sheet, changes=None, seed=0, cells=3000):
    """`changes` multiplies a cluster's cells, sample by sample."""
    rng, tree = (
        np.random.default_rng(seed),
        pd.DataFrame(TREE, columns=["lineage", "cell_type", "w"]),
    )
    weights = tree["w"].to_numpy() * rng.lognormal(0, 0.08, (len(sheet), len(tree)))
    for cluster, factor in (changes or {}).items():
        weights[:, cluster] *= factor
    codes = np.concatenate([rng.choice(len(tree), cells, p=row / row.sum()) for row in weights])
    obs = sheet.loc[sheet.index.repeat(cells)].reset_index(names="sample")
    obs = obs.join(tree.loc[codes, ["lineage", "cell_type"]].reset_index(names="cluster"))
    values = rng.normal(2, 0.5, (len(obs), 2)).astype(np.float32)
    return AnnData(values, obs.rename(index=str), pd.DataFrame(index=["CD38", "CD69"]))


def in_r(factor):
    return np.where(GROUPS["group"] == "R", factor, 1)


@pytest.fixture(scope="module")
def cells():
    return cohort(GROUPS, {0: in_r(3)})


@pytest.fixture(scope="module")
def result(cells):
    return cw.tl.compare(cells, "group")


def test_a_population_of_the_same_cells_is_one_test(result):
    table = result.abundance
    b_cells = table[table["population"].isin(["B cells", "6"])]
    assert list(b_cells["level"]) == ["lineage", "cell_type", "cluster"]
    assert len(b_cells[["effect", "p", "fdr"]].drop_duplicates()) == 1
    once = result.distinct(table)
    assert len(once) == 2 + 8 + 2
    weight = np.where((once["level"] == "cluster") | (once["name"] == "unassigned"), 0.25, 1)
    expected = multipletests(np.minimum(once["p"] / weight * weight.mean(), 1), method="fdr_bh")[1]
    np.testing.assert_allclose(once["fdr"], np.maximum(expected, once["p"]))


def test_shares_of_the_parent_are_tested(cells, result):
    table = result.abundance.query("level == 'cell_type'").set_index("population")
    monocytes = cells.obs.query("lineage == 'Monocytes' and group == 'R'")
    shares = (monocytes["cell_type"] == "Classical monocytes").groupby(monocytes["sample"]).mean()
    classical = table.loc["Classical monocytes"]
    assert classical["percent_test_of_parent"] == pytest.approx(100 * shares.mean())
    assert classical["effect_of_parent"] == pytest.approx(np.log2(3), abs=0.2)
    assert table.loc["CD8 T cells", "effect"] < -0.4
    assert table.loc["CD8 T cells", "effect_of_parent"] == pytest.approx(0, abs=0.2)
    assert np.isnan(table.loc["B cells", "p_of_parent"])


def findings(result):
    return [finding.text for finding in found(result)]


def test_one_rise_explains_the_falls(result):
    called = result.abundance.query("fdr < 0.05 and level != 'cluster'")
    assert set(called["name"][called["explained_by"] == ""]) == {"Classical monocytes"}
    assert set(called["explained_by"]) == {"", "Classical monocytes"}
    _, rise, *_, falls = findings(result)
    said = re.match(
        r"Classical monocytes are higher in R than in NR: (\d+)% against (\d+)% \(", rise
    )
    assert list(map(int, said.groups())) == pytest.approx([100 * 0.6 / 1.4, 20], abs=1.5)
    assert falls.startswith("The change in Classical monocytes (R vs NR) is enough to explain that")
    assert not any(
        " are lower in R" in text and "share of" not in text for text in findings(result)
    )


def test_a_fall_of_its_own_stays_a_finding():
    result = cw.tl.compare(cohort(GROUPS, {0: in_r(3), 5: in_r(0.4)}), "group")
    assert any(text.startswith("Tregs are lower in R than in NR") for text in findings(result))


def test_a_change_from_baseline_is_found_with_missed_visits():
    sheet = pd.DataFrame({"donor": np.arange(32) // 2, "visit": ["pre", "post"] * 16})
    sheet = sheet.assign(arm=np.where(sheet["donor"] % 2, "drug", "placebo")).drop([1, 7, 10])
    is_post = sheet["visit"] == "post"
    changes = {5: 1 + is_post * (sheet["arm"] == "drug"), 1: 1 + is_post}
    result = cw.tl.compare(cohort(sheet, changes), "visit", interaction={"column": "arm"})
    (called,) = result.distinct(result.abundance).query("fdr < 0.01").to_dict("records")
    assert called["ci_low"] < 1 < called["ci_high"]
    assert findings(result)[1].startswith("Tregs change differently from pre to post in drug than")
    assert [tick.get_text() for tick in cw.pl.donors(result)[0].get_xticklabels()][
        3
    ] == "post, drug"


def test_survival_finds_the_population_that_raises_the_hazard():
    rng = np.random.default_rng(0)
    risk = rng.normal(size=60)
    sheet = pd.DataFrame({"days": rng.exponential(np.exp(-risk)), "died": rng.random(60) < 0.8})
    result = cw.tl.compare(cohort(sheet, {5: 2**risk}, cells=1000), time="days", event="died")
    top = result.abundance.iloc[0]
    assert top["ci_low"] < 1 < top["ci_high"]
    assert findings(result)[1].startswith("Tregs go with a higher hazard of died: hazard ratio")
    curves, names = cw.pl.donors(result)[0].get_legend_handles_labels()
    low, high = (np.interp(1, *curve.get_data()) for curve in curves)
    assert names[0].startswith("low")
    assert low > high + 0.2


def test_the_order_of_samples_does_not_matter(cells, result):
    renamed = cells.copy()
    renamed.obs["sample"] = np.random.default_rng(0).permutation(16)[renamed.obs["sample"]]
    pd.testing.assert_frame_equal(cw.tl.compare(renamed, "group").state, result.state, rtol=1e-6)


def test_the_view_of_samples_separates_the_groups(cells):
    points = cw.pl.samples(cells, "group")[0].collections[0].get_offsets()
    assert abs(np.corrcoef(points[:, 0], in_r(0))[0, 1]) > 0.95


def test_any_column_can_name_the_populations(cells, result):
    own = cells.copy()
    own.obs = own.obs[["sample", "group", "cell_type"]].rename(columns={"cell_type": "gate"})
    found = cw.tl.compare(own, "group", populations="gate")
    expected = result.abundance.query("level == 'cell_type'")
    np.testing.assert_allclose(found.abundance["p"], expected["p"])
    assert cw.pl.volcano(found).get_title() == "R vs NR"
