import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy.stats import binomtest
from sklearn.tree import DecisionTreeClassifier

import cytovi_workflow as cw
from cytovi_workflow.analyses.clinical.classifier import classify
from cytovi_workflow.analyses.clinical.outcomes import patients_of
from cytovi_workflow.analyses.clinical.readouts import exact_interval, read_out
from cytovi_workflow.config.analyses import Clinical, Outcome
from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.formats.store import Events, Header, write_events
from cytovi_workflow.pipeline.steps import clinical
from cytovi_workflow.sheets.samples import Sample
from cytovi_workflow.simulate.design import Specimen
from cytovi_workflow.simulate.memory import simulate_cells

BURDENS = [0, 0, 0, 0, 0.0095, 0.01, 0.05, 0.1, 0.3, 0.5]
OUTCOME = Outcome(column="condition", positive="cll")
SETTINGS = Clinical(
    population="CLL",
    ratio=("kappa", "lambda"),
    gate={"CD19": {"above": 1.8}, "CD5": {"above": 1.9}, "CD3": {"below": 1.8}},
    outcome=OUTCOME,
)


def sheet(**columns):
    rows = pd.DataFrame(columns).to_dict("records")
    return [
        Sample(name=f"S{i}", key="", stem="", file="", metadata=row) for i, row in enumerate(rows)
    ]


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    """Events and sample files with true labels. The last sample lacks CD5 and Lambda."""
    folder = tmp_path_factory.mktemp("clinical")
    specimens = [
        Specimen(
            sample=f"S{i}", batch=f"S{i}", burden=burden, light_chain=["kappa", "lambda"][i % 2]
        )
        for i, burden in enumerate(BURDENS)
    ]
    cells = simulate_cells(specimens, tissue="cll", events=2000)
    obs = cells.obs.assign(predicted_label=cells.obs["population"], label_confidence=0.75)
    obs["cluster"] = pd.Categorical(np.where(obs["population"] == "CLL", "1", "0"))
    AnnData(obs=obs).write_h5ad(folder / "cells.h5ad")
    (folder / "types.tsv").write_text(
        "cluster\tcell_type\tcluster_name\n0\tRest\tRest\n1\tCLL\tCLL\n"
    )
    for name, rows in obs.groupby("sample", observed=True).indices.items():
        markers = [m for m in cells.var_names if name != "S9" or m not in ("CD5", "Lambda")]
        transforms = [{"method": "arcsinh", "cofactor": 500}] * len(markers)
        header = Header(markers=markers, technology="flow", transforms=transforms, n_events=2000)
        events = Events(
            header, np.array(cells[rows, markers].X), np.arange(2000), [], np.full(2000, -1)
        )
        write_events(folder / f"{name}.h5", events)
        AnnData(obs=obs.iloc[rows]).write_h5ad(folder / f"{name}.h5ad")
    return folder, cells


def run(cohort, output, settings):
    folder, _ = cohort
    samples = sheet(condition=["CLL" if burden else "healthy" for burden in BURDENS])
    clinical.run(
        cells=folder / "cells.h5ad",
        cell_types=folder / "types.tsv",
        events=[folder / f"{sample.name}.h5" for sample in samples],
        sample_files=[folder / f"{sample.name}.h5ad" for sample in samples],
        patients=patients_of(samples, settings.outcome),
        settings=settings,
        seed=0,
        **{name: output / name for name in ("readouts", "section", "classifier", "predictions")},
    )
    return pd.read_csv(output / "readouts", sep="\t", index_col=["method", "sample"])


def test_readouts_match_the_truth(cohort, tmp_path):
    table = run(cohort, tmp_path, SETTINGS)
    model, gate = table.loc["model"], table.loc["gate"]
    assert list(model["events"]) == [round(2000 * burden) for burden in BURDENS]
    assert list(model["status"]) == ["undetectable"] * 5 + ["detected"] * 5
    assert model[:5][["share", "log2_ratio"]].isna().all(axis=None)
    np.testing.assert_allclose(model["share"][5:], BURDENS[5:])
    np.testing.assert_allclose(model["confidence"][4:], 0.75)
    cells = cohort[1]
    tumour = cells[(cells.obs["sample"] == "S6") & (cells.obs["population"] == "CLL")]
    kappa, lambda_ = np.sinh(np.array(tumour[:, ["Kappa", "Lambda"]].X)).clip(0).mean(axis=0)
    assert model.loc["S6", "log2_ratio"] == pytest.approx(np.log2(kappa / lambda_), abs=1e-3)
    assert model.loc["S6", "log2_ratio"] > 2 and model.loc["S7", "log2_ratio"] < -2
    assert gate.loc["S8", "share"] == pytest.approx(0.3, abs=0.03)
    assert gate.loc["S9", "status"] == "not measured" and np.isnan(model.loc["S9", "log2_ratio"])
    scores = pd.read_csv(tmp_path / "classifier", sep="\t", index_col="method")
    assert scores.loc["model", "auc"] > 0.75


def test_shares_of_a_parent_add_up(cohort, tmp_path):
    table = run(cohort, tmp_path, Clinical(parent=["B", "CLL"]))
    np.testing.assert_allclose(table.groupby("sample")["share"].sum()[5:], 1, atol=1e-5)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (Clinical(population="CML"), "There are: .*'CLL'"),
        (Clinical(ratio=("Kappa", "Lamda")), "'Lamda', which no sample measured"),
        (Clinical(column="label"), "no sample has labels"),
        (Clinical(column="cell_type", population="B"), "There are: 'Rest', 'CLL'"),
    ],
)
def test_unknown_names_are_refused(cohort, tmp_path, settings, message):
    with pytest.raises(WorkflowError, match=message):
        run(cohort, tmp_path, settings)


@pytest.mark.parametrize(("count", "total"), [(0, 50), (1, 50), (20, 200_000), (50, 50)])
def test_interval_is_clopper_pearson(count, total):
    assert exact_interval(count, total) == pytest.approx(
        tuple(binomtest(count, total).proportion_ci())
    )


def test_a_sample_without_events_is_undetectable():
    nothing = np.zeros(0, bool)
    row = read_out(nothing, nothing, np.zeros((0, 2)), np.zeros(0), 20)
    assert (row["status"], row["share_high"], row["detection_limit"]) == ("undetectable", 1, 1)


def test_replicates_of_a_donor_do_not_leak_across_folds():
    random = np.random.default_rng(0)
    donors = np.repeat(np.arange(24), 4)
    features = pd.DataFrame(random.random((24, 30))[donors], [f"S{i}" for i in range(96)])
    conditions = np.where(donors % 2, "cll", "healthy")

    def auc(**columns):
        patients = pd.DataFrame(
            map(dict, patients_of(sheet(condition=conditions, **columns), OUTCOME))
        )
        return classify(features, patients.set_index("sample"), OUTCOME, 0).scores["auc"][0]

    assert auc(donor=donors.astype(str)) < 0.7 < 0.85 < auc()


def test_labelled_donors_do_not_count_in_the_auc_unless_no_others_are_left():
    patients = pd.DataFrame(map(dict, patients_of(sheet(condition=["cll", "no"] * 8), OUTCOME)))
    patients = patients.set_index("sample")
    # Only the samples that were labelled show a tumour.
    features = pd.DataFrame({"share": [1, 0] * 4 + [0] * 8}, patients.index)

    def scores(labelled):
        found = classify(features, patients.assign(is_labelled=labelled), OUTCOME, 0).scores
        return found.iloc[0]

    strict, own = scores(np.arange(16) < 8), scores(True)
    assert (strict["samples"], strict["labelled_samples"], own["labelled_samples"]) == (8, 0, 16)
    assert strict["auc"] <= 0.5 < own["auc"]


def test_the_test_split_is_never_trained_on():
    outcome = Outcome(column="condition", positive="cll", split="split")
    samples = sheet(
        condition=["cll", "healthy"] * 6 + ["NA"], split=["Train"] * 4 + ["test"] * 8 + [""]
    )
    patients = pd.DataFrame(map(dict, patients_of(samples, outcome))).set_index("sample")
    reversed_in_test = pd.DataFrame({"share": [1, 0] * 2 + [0, 1] * 4 + [0]}, patients.index)
    result = classify(reversed_in_test, patients, outcome, 0)
    assert result.scores.set_index("evaluation").loc["test", ["auc", "samples"]].tolist() == [0, 8]
    assert result.predictions["probability"].iloc[-1] > 0.5


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"donor": list("abca")}, "'a' is in both train and test"),
        ({"donor": list("abac")}, "at least 2 positive donors"),
        ({"split": ["train", "train", "test", "dev"]}, "not 'dev'"),
        ({"split": ["train", "train", "train", "test"]}, "need a positive sample"),
    ],
)
def test_outcomes_that_cannot_be_scored_are_refused(columns, message):
    valid = {"condition": ["cll", "healthy"] * 2, "split": ["train", "train", "test", "test"]}
    with pytest.raises(WorkflowError, match=message):
        patients_of(
            sheet(**valid | columns), Outcome(column="Condition", positive="CLL", split="split")
        )


@pytest.fixture(scope="module")
def adata(cohort):
    """The same cells as a notebook holds them."""
    cells = cohort[1].copy()
    cells.X[np.ix_(cells.obs["sample"] == "S9", cells.var_names.isin(["CD5", "Lambda"]))] = np.nan
    cells.obs = cells.obs.assign(predicted_label=cells.obs["population"], label_confidence=0.75)
    is_ill = np.array(BURDENS)[cells.obs["sample"].cat.codes] > 0
    cells.obs["condition"] = np.where(is_ill, "CLL", "healthy")
    return cells


def test_a_notebook_gets_the_steps_tables_and_figures(cohort, adata, tmp_path):
    expected = run(cohort, tmp_path, SETTINGS)
    found = cw.tl.clinical(adata, **SETTINGS.model_dump())
    readouts = found.readouts.set_index(["method", "sample"])
    assert list(readouts["status"]) == list(expected["status"])
    for name in expected.select_dtypes("number"):
        np.testing.assert_allclose(readouts[name].astype(float), expected[name], rtol=1e-4)
    scores = pd.read_csv(tmp_path / "classifier", sep="\t")
    np.testing.assert_allclose(found.classifier["auc"], scores["auc"], rtol=1e-4)
    assert cw.pl.shares(found)[0].get_title() == "CLL: detected in 5 of 10"
    assert cw.pl.share_and_ratio(found)[0].get_ylabel() == "log2(kappa / lambda)"
    assert "CLL: " in cw.pl.tree(found).texts[0].get_text()


def test_min_events_is_the_detection_limit(adata):
    found = cw.tl.clinical(adata, "population", population="CLL", min_events=200).readouts
    assert list(found["status"] == "detected") == [burden >= 0.1 for burden in BURDENS]
    np.testing.assert_allclose(found["detection_limit"], 0.1)


def test_depth_and_folds_shape_the_tree_and_its_validation(monkeypatch):
    # Only a tree of depth 2 can cut a band out of the middle.
    conditions = ["healthy"] * 6 + ["cll"] * 6 + ["healthy"] * 6
    patients = pd.DataFrame(map(dict, patients_of(sheet(condition=conditions), OUTCOME)))
    patients = patients.set_index("sample")
    features = pd.DataFrame({"share": np.repeat([0.1, 0.2, 0.3], 6)}, patients.index)
    sizes, fit = set(), DecisionTreeClassifier.fit

    def counted(tree, rows, *rest):
        sizes.add(len(rows))
        return fit(tree, rows, *rest)

    monkeypatch.setattr(DecisionTreeClassifier, "fit", counted)

    def auc(**settings):
        outcome = OUTCOME.model_copy(update=settings)
        return classify(features, patients, outcome, 0).scores["auc"][0]

    assert auc(depth=1, folds=2) < 0.9 and auc(depth=2, folds=2) > 0.95
    assert sizes == {9, 18}
