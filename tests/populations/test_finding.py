"""Names and clusters of made-up cells whose types are known."""

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from sklearn.metrics import adjusted_rand_score

from cytovi_workflow.config.populations import Clustering, Naming
from cytovi_workflow.populations.catalogue import names_of
from cytovi_workflow.populations.finding import Populations, find_populations
from cytovi_workflow.populations.thresholds import Bounds, between

MARKERS = [
    "CD45",
    "CD3",
    "CD4",
    "CD8",
    "CCR7",
    "CD45RA",
    "CD19",
    "CD5",
    "CD14",
    "CD56",
    "CD123",
    "HLA-DR",
    "CD57",
    "EGFR",
    "pSTAT5",
]
BLOOD = {
    "CD4 T naive": (2500, "CD45 CD3 CD5 CD4 CCR7 CD45RA"),
    "CD4 T central memory": (1500, "CD45 CD3 CD5 CD4 CCR7"),
    "CD8 TEMRA": (1200, "CD45 CD3 CD5 CD8 CD45RA"),
    "B cells": (800, "CD45 CD19 HLA-DR CD45RA CCR7"),
    "Monocytes": (1500, "CD45 CD14 HLA-DR"),
    "Mature NK cells": (600, "CD45 CD56 CD45RA CD57"),
    "Plasmacytoid dendritic cells": (30, "CD45 CD123 HLA-DR CD4 CD45RA"),
}


def made(types, seed=0):
    """Counts around 3.5 where positive, with a background that has a long tail, after arcsinh."""
    rng = np.random.default_rng(seed)
    truth = np.repeat(list(types), [count for count, _ in types.values()])
    positive = np.array([np.isin(MARKERS, types[name][1].split()) for name in truth])
    background = np.arcsinh(rng.poisson(rng.gamma(0.6, 1.5, positive.shape)) / 5)
    values = np.where(positive, rng.normal(3.5, 0.4, positive.shape), background).astype("f")
    obs = pd.DataFrame({"truth": truth, "event": range(len(truth)), "top_up": False})
    obs["sample"] = pd.Categorical(rng.choice(["a", "b"], len(truth)))
    var = pd.DataFrame({"backbone": True}, MARKERS)
    obsm, layers = {"X_CytoVI": values}, {"corrected": values}
    return AnnData(values, obs.rename(index=str), var, obsm=obsm, layers=layers)


def named(cells, clustering=None, **naming):
    found = find_populations(cells, Naming(**naming), clustering or Clustering(), 0)
    return cells.obs.assign(**names_of(cells.obs["cluster"], found[1])), *found


def recall(obs, column="cell_type"):
    return (obs[column].astype(str) == obs["truth"]).groupby(obs["truth"]).mean()


@pytest.mark.parametrize("seed", range(3))
def test_types_are_named_whatever_their_shares_and_the_scale(seed):
    rng = np.random.default_rng(seed)
    shares = {name: (int(n * rng.uniform(0.7, 3)), on) for name, (n, on) in BLOOD.items()}
    cells = made(shares, seed)
    cells.layers["corrected"] = cells.X * [1, 700, 0.2][seed] + [0, 900, 0][seed]
    obs, _, catalogue = named(cells)
    assert recall(obs).min() > 0.93
    assert obs["cell_type_confidence"].median() > 0.9
    for fine, coarse in [("cluster", "cell_type"), ("cell_type", "lineage")]:
        assert obs.groupby(fine, observed=True)[coarse].nunique().max() == 1
    assert catalogue.set_index("cell_type").at["B cells", "ontology"] == "CL:0000236"


@pytest.mark.parametrize("kept", ["T", "no T"])
def test_files_that_were_gated_beforehand_get_no_types_that_they_lack(kept):
    types = {name: own for name, own in BLOOD.items() if ("CD3" in own[1]) == (kept == "T")}
    obs = named(made(types))[0]
    assert recall(obs).min() > 0.93
    assert (~obs["cell_type"].isin([*types, "unassigned"])).mean() < 0.005


def test_cells_that_fit_nothing_are_unassigned_or_stay_with_their_parent_and_are_described():
    odd = {"tumour": (900, "CD56 EGFR"), "CLL": (400, "CD45 CD19 CD5 HLA-DR")}
    obs = named(made(BLOOD | odd))[0]
    tumour, leukaemia = (obs[obs["truth"] == name] for name in odd)
    assert (tumour["cell_type"] == "unassigned").mean() > 0.97
    assert (tumour["cell_type_confidence"] > 0.5).mean() < 0.02
    assert {"unassigned,", "CD56+", "EGFR+"} <= set(tumour["cluster_name"].mode()[0].split())
    assert leukaemia["cluster_name"].mode()[0] == "B cells, CD5+"


def test_a_population_of_one_in_a_thousand_gets_a_stable_cluster_of_its_own():
    many = {name: (3 * n, on) for name, (n, on) in BLOOD.items()}
    obs, _, catalogue = named(made(many | {"rare": (24, "CD45 CD14 HLA-DR CD57")}))
    cluster = obs["cluster"][obs["truth"] == "rare"].mode()[0]
    assert adjusted_rand_score(obs["cluster"] == cluster, obs["truth"] == "rare") > 0.9
    assert catalogue.at[cluster, "cluster_name"] == "Monocytes, CD57+"
    assert catalogue.at[cluster, "stability"] > 0.9


@pytest.mark.parametrize(("classes", "splits"), [({}, False), ({"pSTAT5": "type"}, True)])
def test_only_type_markers_define_populations(classes, splits):
    cells = made(BLOOD | {"active": (1500, "CD45 CD14 HLA-DR pSTAT5")})
    obs = named(cells, classes=classes)[0].query("cell_type == 'Monocytes'")
    assert (adjusted_rand_score(obs["cluster"], obs["truth"]) > 0.3) == splits


def test_one_population_can_be_split_further():
    before = named(made(BLOOD))[2]["cell_type"].value_counts()
    after = named(made(BLOOD), Clustering(split={"b cells": 1}))[2]["cell_type"].value_counts()
    assert after["B cells"] > before["B cells"]
    assert after.drop("B cells").to_dict() == before.drop("B cells").to_dict()


def test_a_users_table_and_thresholds_go_through_the_same_gates(tmp_path):
    table = tmp_path / "types.csv"
    table.write_text("Cell type,Positive,Negative\nT,CD45 CD3,\nCD4 T,CD45 CD3 CD4,CD8\nB,CD19,CD3")

    def commonest(**naming):
        obs = named(made(BLOOD), definitions=table, **naming)[0]
        return pd.crosstab(obs["truth"], obs["cell_type"]).idxmax(axis=1)

    found = commonest()[["CD4 T naive", "CD8 TEMRA", "B cells", "Monocytes"]]
    assert found.tolist() == ["CD4 T", "T", "B", "unassigned"]
    assert commonest(thresholds={"cd4": 6})["CD4 T naive"] == "T"


def test_given_labels_win_and_reach_samples_without_any():
    cells = made(BLOOD)
    is_gated = (cells.obs["truth"] == "B cells") & (cells.obs["sample"] == "a")
    cells.obs["label"] = pd.Categorical(np.where(is_gated, "My B", None))
    obs = named(cells)[0]
    assert set(obs["cell_type"][is_gated]) == {"My B"}
    assert (obs["cell_type"][obs["truth"] == "B cells"] == "My B").mean() > 0.97
    assert recall(obs).drop("B cells").min() > 0.93


def test_a_label_wins_even_where_its_type_is_too_rare_for_the_gates():
    cells = made(BLOOD)
    absent = "CD8 T naive"
    assert absent in {one.cell_type for one in named(cells.copy())[1].typing.gating.names}
    cells.obs["label"] = pd.Categorical([absent] * 3 + [None] * (len(cells) - 3))
    assert set(named(cells)[0]["cell_type"][:3]) == {absent}


@pytest.mark.parametrize(("reliability", "expected"), [(0.5, "CD4 T cells"), (0.9, "CD4 T naive")])
def test_an_imputed_marker_defines_types_only_where_it_is_reliable(reliability, expected):
    cells = made(BLOOD)
    cells.var.loc["CD45RA", ["backbone", "reliability"]] = False, reliability
    obs = named(cells)[0]
    assert obs["cell_type"][obs["truth"] == "CD4 T naive"].mode()[0] == expected


def test_stored_populations_name_new_events_as_they_named_the_subsample():
    obs, populations, catalogue = named(cells := made(BLOOD))
    stored = Populations.model_validate_json(populations.model_dump_json())
    again = stored.assign(cells.to_df(), cells.X, obs)
    assert list(again["cluster"]) == list(obs["cluster"])
    new = made(BLOOD, seed=1)
    clusters = pd.Series(stored.assign(new.to_df(), new.X, new.obs)["cluster"])
    assert recall(new.obs.assign(**names_of(clusters, catalogue))).min() > 0.9


def test_a_threshold_lies_in_the_valley_or_else_midway():
    rng, free = np.random.default_rng(0), Bounds(0, 0, 2, 9)
    narrow, wide = rng.normal(0, 0.15, 9000), rng.normal(4, 0.9, 9000)
    assert 0.5 < between(narrow, wide, free) < 1.5
    even = rng.uniform(0, 4, 40_000)
    assert between(even[even < 2], even[even > 2], free) == pytest.approx(2, abs=0.1)
    lower = between(even[even < 2], even[even > 2], free._replace(start=1))
    assert lower == pytest.approx(1.5, abs=0.1)
