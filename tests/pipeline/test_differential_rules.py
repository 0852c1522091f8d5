"""The demo's comparison against the simulator's truth, and what a change of config reruns."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest
import yaml
from anndata import read_h5ad
from sklearn.metrics import roc_auc_score

from cytovi_workflow.config.differential import Abundance, Comparison, Expression
from cytovi_workflow.config.populations import Population
from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.pipeline.steps import (
    abundance_scores,
    annotate,
    compare,
    differential_expression,
    select_population,
)
from cytovi_workflow.sheets.levels import sheet_of
from cytovi_workflow.sheets.samples import read_samples
from cytovi_workflow.simulate.blood import ENRICHED
from running import run_workflow

COSTLY = {"ingest", "merge", "train", "embed", "apply", "summarise_samples"}


def table(path):
    return pd.read_csv(path, sep="\t", dtype={"cluster": str})


def truth_of(demo, sample):
    return pd.read_parquet(demo / f"simulated/demo/{sample}.truth.parquet")["population"]


@pytest.fixture(scope="module")
def samples(demo):
    return read_samples(demo / "config/samples.tsv")


@pytest.fixture(scope="module")
def obs(demo, samples):
    obs = read_h5ad(demo / "results/cohort.h5ad", backed="r").obs
    truth = pd.concat({sample.name: truth_of(demo, sample.name) for sample in samples})
    return obs.assign(truth=truth[list(zip(obs["sample"], obs["event"], strict=True))].to_numpy())


@pytest.fixture(scope="module")
def population_of(obs):
    return pd.crosstab(obs["cluster"], obs["truth"]).idxmax(axis=1)


@pytest.fixture(scope="module")
def annotated(demo, population_of, tmp_path_factory):
    """The draft, filled in with the truth and applied."""
    folder = tmp_path_factory.mktemp("annotated")
    draft = table(demo / "results/annotation/draft.tsv")
    draft.assign(name=draft["cluster"].map(population_of)).to_csv(folder / "names.csv")
    found = shutil.copy(demo / "results/work/clusters.tsv", folder / "clusters.tsv")
    annotate.run(found, folder / "cell_types.tsv", names=folder / "names.csv")
    return folder


def test_the_tests_find_what_was_planted(demo, population_of):
    top = table(demo / "results/differential/disease/abundance.tsv").iloc[0]
    assert (population_of[top["cluster"]], top["contrast"]) == (ENRICHED, "case vs control")
    assert top["fdr"] < 0.01
    assert 1.5 < top["effect"] < 3.5
    top = table(demo / "results/differential/disease/state.tsv").iloc[0]
    assert (population_of[top["cluster"]], top["marker"]) == ("Classical monocyte", "CD64")
    assert top["effect"] == pytest.approx(0.6, abs=0.15)


def test_scores_and_da_clusters_find_the_enriched_population(demo, obs):
    enriched, top = obs["truth"] == ENRICHED, obs["da_cluster_disease"] == "DA0"
    assert roc_auc_score(enriched, obs["da_score_disease"]) > 0.95
    assert (enriched & top).sum() / (enriched | top).sum() > 0.7
    first = table(demo / "results/differential/disease/da_clusters.tsv").iloc[0]
    assert (first["da_cluster"], first["enriched_in"], first["rank"]) == ("DA0", "case", 1)
    assert first["fdr"] < 0.05
    assert first["icc_panels"] > 0.8


def test_counts_are_of_all_events(demo, samples):
    files = [demo / f"results/samples/{sample.stem}.h5ad" for sample in samples]
    expected = pd.concat(
        read_h5ad(path, backed="r").obs["cluster"] for path in files
    ).value_counts()
    found = table(demo / "results/differential/disease/abundance.tsv").set_index("cluster")
    assert found["events"].to_dict() == expected.to_dict()


def test_the_tables_of_populations_are_those_of_the_sample_files(demo, samples):
    cells = read_h5ad(demo / f"results/samples/{samples[3].stem}.h5ad")
    counts, expression = (
        pd.read_csv(
            demo / f"results/populations/{name}.tsv", sep="\t", dtype={"population": str}
        ).query("sample == @samples[3].name", local_dict={"samples": samples})
        for name in ("counts", "expression")
    )
    obs, parents = cells.obs.astype(str).assign(all="all"), ["all", "lineage", "cell_type"]
    for level, parent in zip(["lineage", "cell_type", "cluster"], parents, strict=True):
        own = counts[counts["level"] == level].set_index("population").query("count > 0")
        assert own["count"].to_dict() == obs[level].value_counts().to_dict()
        shares = obs.groupby(parent)[level].value_counts(normalize=True).droplevel(0)
        np.testing.assert_allclose(own["percent_of_parent"], 100 * shares[own.index], rtol=1e-4)
        found = expression[expression["level"] == level].set_index(["population", "marker"])
        for statistic in ("mean", "median"):
            expected = cells.to_df().groupby(obs[level]).agg(statistic).stack().dropna()
            assert len(found) == len(expected)
            np.testing.assert_allclose(found[statistic], expected[found.index], atol=1e-4)


def test_a_cluster_number_is_refused_once_the_parent_is_clustered_anew(demo, samples, tmp_path):
    def select(sample, cluster):
        files = [demo / f"results/samples/{sample.stem}.h5ad"]
        settings = Population(results="all", clusters=cluster)
        select_population.run(settings, files, [catalogue], tmp_path, [tmp_path / "a.npy"])
        return np.load(tmp_path / "a.npy")

    catalogue = demo / "results/annotation/cell_types.tsv"
    name = table(catalogue).set_index("cluster").at["0", "cluster_name"]
    np.testing.assert_array_equal(select(samples[0], 0), select(samples[0], name))
    with pytest.raises(WorkflowError, match="clustered anew"):
        select(samples[1], 0)
    assert len(select(samples[1], name))


def test_cell_types_are_tested_in_several_groups(demo, samples, obs, annotated, tmp_path):
    types = obs["cluster"].map(
        table(annotated / "cell_types.tsv").set_index("cluster")["cell_type"]
    )
    assert (types.astype(str).to_numpy() == obs["truth"]).mean() > 0.9
    sheet = sheet_of(samples)
    cases = sorted({s.metadata["donor"] for s in samples if s.metadata["condition"] == "case"})
    stage = dict(zip(cases, ["early"] * 3 + ["late"] * 3, strict=True))
    sheet["stage"] = [stage.get(donor, "healthy") for donor in sheet["donor"]]
    asked = Comparison(column="stage", reference="healthy")
    abundance, state = ([tmp_path / f"{name}{n}.tsv" for n in "01"] for name in "as")
    work, levels = demo / "results/work", ["cluster", "cell_type"]
    summaries = [work / f"summary/{level}.npz" for level in levels]
    compare.run(
        "stage",
        asked,
        sheet,
        work / "cells.h5ad",
        levels,
        summaries,
        abundance,
        state,
        tmp_path / "s",
    )
    top = table(abundance[1]).head(2)
    assert set(top["cell_type"]) == {ENRICHED}
    assert set(top["contrast"]) == {"early vs healthy", "late vs healthy"}


def test_stocks_score_runs_by_name(demo, samples, obs, tmp_path):
    work, asked = demo / "results/work", Comparison(column="condition", test="case")
    inputs = work / "cells.h5ad", work / "summary/neighbourhoods.npz"
    outputs = [tmp_path / name for name in ("scores.parquet", "da.tsv", "counts.tsv", "section")]
    settings = Abundance(score="stock", permutations=20)
    abundance_scores.run("a/b", asked, sheet_of(samples), settings, 0, *inputs, *outputs)
    scores = pd.read_parquet(outputs[0])["da_score_a_b"]
    assert roc_auc_score(obs["condition"] == "case", scores) > 0.5


def test_expression_between_cell_types(demo, samples, annotated, tmp_path):
    asked = {"x": Expression(column="cell_type", test="B", within={"condition": "case"})}
    inputs = demo / "results/work/cells.h5ad", demo / "results/model"
    outputs = [tmp_path / "x.tsv"], tmp_path / "section"
    cell_types = annotated / "cell_types.tsv"
    differential_expression.run(asked, sheet_of(samples), 0, *inputs, *outputs, cell_types)
    found = table(tmp_path / "x.tsv").set_index("marker")
    assert found.loc["CD19", "proba_de"] > 0.95
    assert found.loc["CD19", "lfc_median"] > 1 > -1 > found.loc["CD3", "lfc_median"]


@pytest.mark.parametrize("key", ["cell_types", "labels"])
def test_a_population_is_its_events_in_the_source_file(demo, samples, annotated, tmp_path, key):
    def select(name):
        files = [demo / f"results/samples/{sample.stem}.h5ad" for sample in samples[-2:]]
        kept = [tmp_path / "a.npy", tmp_path / "b.npy"]
        settings = Population(results="all", **{key: name})
        select_population.run(settings, files, [annotated / "cell_types.tsv"], tmp_path, kept)
        return np.load(kept[1])

    is_nk = truth_of(demo, samples[-1].name).to_numpy() == "NK"
    kept = select("nk")
    assert is_nk[kept].mean() > 0.95
    assert len(kept) > 0.85 * is_nk.sum()
    with pytest.raises(WorkflowError, match="'NKT' is not a"):
        select("NKT")


def test_a_change_reruns_only_what_depends_on_it(demo, tmp_path):
    copy = shutil.copytree(demo, tmp_path / "demo", symlinks=True)
    config = yaml.safe_load((copy / "config.yaml").read_text())

    def plan(**changes):
        (copy / "config.yaml").write_text(yaml.safe_dump(config | changes))
        return run_workflow(copy, "--dry-run", check=False).stdout

    def jobs(**changes):
        return set(re.findall(r"^(?:local)?rule (\w+):", plan(**changes), re.MULTILINE))

    (copy / "names.tsv").write_text("cluster\tname\n0\tT\n")
    named = jobs(annotation={"names": "names.tsv"})
    assert {"annotate", "name_samples", "compare_disease", "cohort"} <= named
    assert not named & {"ingest", "merge", "train", "embed", "apply"}
    defined = jobs(annotation={"markers": "mouse"}, clustering={"split": {"B": 1}})
    assert "embed" in defined
    assert not defined & {"ingest", "merge", "train"}
    flipped = jobs(comparisons={"disease": {"column": "condition", "test": "control"}})
    assert {"compare_disease", "abundance_scores_disease"} <= flipped
    assert not flipped & COSTLY
    assert "would overwrite" in plan(population={"results": "results", "clusters": 0})
