import json
import tracemalloc

import anndata
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy import sparse
from scipy.spatial import KDTree

import cytovi_workflow as cw
from cytovi_workflow.analyses.rna import impute
from cytovi_workflow.analyses.rna.expression import load_rna
from cytovi_workflow.analyses.rna.impute import RnaImputer
from cytovi_workflow.analyses.rna.summaries import rank_genes
from cytovi_workflow.config.analyses import Rna, Simulation
from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.pipeline.steps import rna
from cytovi_workflow.simulate.cohort import Cohort
from cytovi_workflow.simulate.design import Specimen
from cytovi_workflow.simulate.files import write_specimen
from cytovi_workflow.simulate.memory import simulate_cells

SPECIMENS = [Specimen(sample="seq", technology="citeseq"), Specimen(sample="flow")]
PEAKS = {"CD3D": " T|Treg", "MS4A1": "^B$", "CD14": "Classical", "NKG7": "NK"}


def random_citeseq(cells=400, genes=60):
    random = np.random.default_rng(0)
    expression = sparse.random(cells, genes, 0.1, "csr", np.float32, random)
    return AnnData(expression, obsm={"X_CytoVI": random.normal(size=(cells, 5)).astype("f4")})


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    """Result files whose latent is the true backbone. Ingest has dropped every third cell, and
    all pDCs, of the CITE-seq sample."""
    folder = tmp_path_factory.mktemp("rna")
    simulator = Cohort(Simulation(events=2400), SPECIMENS)
    write_specimen(simulator, SPECIMENS[0], folder / "source.h5ad", None, None)
    cells = simulate_cells(SPECIMENS, events=2400)
    dropped = (cells.obs["event"] % 3 == 0) | (cells.obs["population"] == "pDC")
    cells = cells[~dropped | (cells.obs["sample"] == "flow")].copy()
    cells.obs["cluster"] = cells.obs["population"]
    cells.obsm = {"X_CytoVI": cells.layers["truth"][:, :14], "X_umap": cells.layers["truth"][:, :2]}
    cells.write_h5ad(folder / "cells.h5ad")
    for name in ("seq", "flow"):
        cells[cells.obs["sample"] == name].copy().write_h5ad(folder / f"{name}.h5ad")
    return folder


def run(cohort, settings):
    rna.run(
        cells=cohort / "cells.h5ad",
        sources=[cohort / "source.h5ad"],
        citeseq_files=[cohort / "seq.h5ad"],
        cytometry_files=[cohort / "flow.h5ad"],
        samples=cohort / "samples",
        settings=settings,
        seed=0,
        **{
            name: cohort / name
            for name in ("citeseq", "cohort", "genes", "correlations", "section")
        },
    )
    return cohort


@pytest.fixture(scope="module")
def results(cohort):
    return run(cohort, Rna(genes=150, include="nkg7"))


def test_genes_peak_in_their_populations(results):
    cells = anndata.read_h5ad(results / "samples" / "flow.h5ad")
    peaks = cells.to_df().groupby(cells.obs["cluster"].astype(str)).mean().drop("pDC").idxmax()
    for gene, population in PEAKS.items():
        assert peaks[[gene]].str.contains(population).all(), gene
    ranked = pd.read_csv(results / "genes", sep="\t")
    assert "MS4A1" in list(ranked.query("cluster == 'B' and rank <= 10")["gene"])
    pairs = pd.read_csv(results / "correlations", sep="\t", index_col=["gene", "rna"])
    assert pairs.loc[("CD3D", "imputed"), "pearson"] > 0.9


def test_citeseq_cells_keep_their_measured_rna(results):
    cells, source = (anndata.read_h5ad(results / name) for name in ("cohort", "source.h5ad"))
    own = cells[~cells.obs["imputed"]]
    counts = source.to_df().iloc[own.obs["event"]]
    expected = np.log1p(1e4 * counts.div(counts.sum(axis=1), axis=0))[cells.var_names]
    assert own.n_obs > 1500
    np.testing.assert_allclose(own.X, expected, atol=1e-4)


def test_a_population_that_citeseq_lacks_is_named(results):
    caution = json.loads((results / "section" / "section.json").read_text())["cautions"][0]
    assert "'pDC'" in caution and "'CD4 T'" not in caution


def test_an_unknown_gene_is_refused(cohort):
    with pytest.raises(WorkflowError, match="'NOPE1' is not in"):
        run(cohort, Rna(include="NOPE1"))


def test_counts_and_normalised_values_are_not_mixed(cohort, tmp_path):
    cells = anndata.read_h5ad(cohort / "source.h5ad")
    cells.X = cells.X.log1p()
    cells.write_h5ad(tmp_path / "logged.h5ad")
    alone = load_rna([tmp_path / "logged.h5ad"], [slice(None)], 4000)
    np.testing.assert_array_equal(alone[:, cells.var_names].to_df(), cells.to_df())
    with pytest.raises(WorkflowError, match="Give counts for all"):
        load_rna([cohort / "source.h5ad", tmp_path / "logged.h5ad"], [slice(None)] * 2, 100)


def test_imputation_agrees_with_stock_on_held_out_cells(monkeypatch):
    from scvi.external.cytovi import _utils

    # Stock's own search is approximate, and takes over a minute to compile.
    monkeypatch.setattr(
        _utils, "_knn_query", lambda ref, query, k: KDTree(ref).query(query, k)[::-1]
    )
    cells = random_citeseq(500)
    reference, query = cells[:400].copy(), cells.obsm["X_CytoVI"][400:]
    imputer = RnaImputer(reference, 20, 0)
    ((_, ours),) = imputer.chunks(imputer.neighbours(query)[0])
    stock, _ = _utils.impute_expr_with_neighbors(
        query, reference.obsm["X_CytoVI"], reference.X.toarray(), 20
    )
    np.testing.assert_allclose(ours, stock, atol=1e-6)
    assert not (imputer.held_out == np.arange(400)[:, None]).any()


def test_the_matrix_is_never_whole_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(impute, "VALUES_PER_CHUNK", 100_000)
    imputer = RnaImputer(random_citeseq(genes=1000), 20, 0)
    neighbours = np.random.default_rng(1).integers(400, size=(8050, 20))
    tracemalloc.start()
    imputer.write(tmp_path / "rna.h5ad", AnnData(shape=(8050, 0)), neighbours)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    written = anndata.read_h5ad(tmp_path / "rna.h5ad").X
    assert peak < written.nbytes / 5
    expected = imputer.citeseq.X.toarray()[neighbours[-150:]].mean(axis=1)
    np.testing.assert_allclose(written[-150:], expected, atol=1e-6)


def test_ranking_in_chunks_equals_the_direct_formula():
    random = np.random.default_rng(0)
    values, clusters = random.gamma(2, size=(90, 7)), pd.Series(random.choice(list("abc"), 90))
    chunks = [(slice(start, start + 30), values[start : start + 30]) for start in (0, 30, 60)]
    table = rank_genes(chunks, clusters, pd.Index(range(7))).query("cluster == 'b'")
    inside, rest = values[clusters == "b"], values[clusters != "b"]
    score = (inside.mean(0) - rest.mean(0)) / np.sqrt((inside.var(0) + rest.var(0)) / 2)
    assert list(table["gene"]) == list(np.argsort(-score))
    np.testing.assert_allclose(table["score"], np.sort(score)[::-1])


def test_a_notebook_gets_the_mean_of_the_asked_number_of_neighbours(cohort):
    cells, source = (anndata.read_h5ad(cohort / name) for name in ("cells.h5ad", "source.h5ad"))
    own = cells[cells.obs["sample"] == "seq"]
    rna = source[own.obs["event"].to_numpy(), list(PEAKS)].copy()
    rna.X, rna.obs_names = rna.X.log1p(), own.obs_names
    imputed = cw.tl.impute_rna(cells, rna[::-1], neighbours=3, marker_genes={"CD19": "MS4A1"})
    query = imputed[imputed.obs["sample"] == "flow"]
    nearest = KDTree(own.obsm["X_CytoVI"]).query(query.obsm["X_CytoVI"], 3)[1]
    assert np.isclose(query.X, rna.X.toarray()[nearest].mean(axis=1), atol=1e-5).mean() > 0.97
    np.testing.assert_allclose(imputed[own.obs_names].X, rna.X.toarray(), atol=1e-5)
    pairs = imputed.uns["correlations"].set_index(["marker", "gene", "rna"])["pearson"]
    assert pairs["CD19", "MS4A1", "imputed"] > 0.8

    drawn = cw.pl.genes(imputed, "CD3D").collections[0].get_array()
    np.testing.assert_allclose(drawn, query[:, "CD3D"].X.ravel())
    assert "Cluster B" in [axes.get_title() for axes in cw.pl.ranked_genes(imputed)]
    named = cw.pl.genes_and_proteins(imputed).get_yticklabels()
    assert "CD19 / MS4A1" in [label.get_text() for label in named]
